"""The charts of an HTML report. They hold no captured text."""

from collections.abc import Mapping, Sequence

from replay.diagnosis.spending.results import Spending
from replay.export.document import Bar
from replay.report import figures
from replay.report.spend_chart import caption, columns, place_of, ticks

_HEIGHT = 200
_MAX_LABELS = 12


def spend_chart(spending: Spending) -> str:
    stacks = [{"lost": lost, "spent": cost - lost} for cost, lost in columns(spending)]
    marks = "".join(f"M{place_of(spending, each.after.since_unix_s) * 10:.1f} 0V{_HEIGHT}" for each in spending.steps)
    labels = dict(ticks(spending, -(-len(stacks) // 8)))
    title = caption(spending).replace("s", "S", 1)
    top = figures.usd(max(spending.cost_usd))
    return _figure(f"{title}, up to {top}", stacks, {"change": marks}, labels, "")


def token_chart(bars: Sequence[Bar], unit: str) -> str:
    stacks = [{"read": bar.read, "written": bar.written, "uncached": bar.uncached} for bar in bars]
    marks = "".join(f"M{index * 10 + 1} {_HEIGHT + 4}h8v7h-8z" for index, bar in enumerate(bars) if bar.missed)
    labels = {index: str(bar.number) for index, bar in enumerate(bars) if not index % -(-len(bars) // _MAX_LABELS)}
    top = max(sum(stack.values()) for stack in stacks)
    return _figure(f"Input tokens by {unit}, up to {top:,}", stacks, {"miss": marks}, labels, " centred")


def _figure(
    title: str, stacks: Sequence[Mapping[str, float]], marks: dict[str, str], labels: Mapping[int, str], align: str
) -> str:
    """Each stack is a bar, with its series from the foot up. `marks` are further paths, by their class."""
    if not (top := max(sum(stack.values()) for stack in stacks)):
        return ""
    shapes = dict.fromkeys(stacks[0], "")
    for index, stack in enumerate(stacks):
        base = float(_HEIGHT)
        for name, amount in stack.items():
            height = amount / top * _HEIGHT
            shapes[name] += f"M{index * 10 + 1} {base:.0f}V{base - height:.0f}h8V{base:.0f}z" if amount else ""
            base -= height
    shapes = {name: shape for name, shape in (shapes | marks).items() if shape}
    paths = "".join(f'<path class="{name}" d="{shape}"/>' for name, shape in shapes.items())
    legend = "".join(f'<span class="{name}">{name}</span>' for name in shapes)
    axis = "".join(f"<span>{labels.get(index, '')}</span>" for index in range(len(stacks)))
    return (
        f"<figure><figcaption>{title} {legend}</figcaption>"
        f'<div style="max-width:{len(stacks) * 4}rem"><svg role="img" aria-label="{title}" '
        f'viewBox="0 0 {len(stacks) * 10} {_HEIGHT + 11}" preserveAspectRatio="none">{paths}</svg>'
        f'<div class="axis{align}">{axis}</div></div></figure>'
    )
