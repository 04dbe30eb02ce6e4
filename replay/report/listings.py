"""Tables of sessions and turns, and the facts of one call."""

from collections.abc import Sequence

from replay.analysis.diffing.readable import readable
from replay.analysis.stages import JudgedCall
from replay.diagnosis.comparison import title_of
from replay.diagnosis.results import CallReport, SessionSummary
from replay.model.call import Logged
from replay.model.headers import REQUEST_ID_HEADERS
from replay.model.location import path_text
from replay.report import figures
from replay.report.lines import Line, Span, clipped, paragraph, table, visible
from replay.report.why_text import reading, second_opinion
from replay.wording import brief, counted, duration


def session_table(summaries: Sequence[SessionSummary]) -> list[Line]:
    rows = [
        [
            [Span(visible(summary.session), "path")],
            [Span("" if summary.started_unix_s is None else figures.moment(summary.started_unix_s), "dim")],
            [Span(f"{totals.calls:,}")],
            [Span(figures.percent(totals.hit_rate))],
            [Span(figures.percent(totals.reuse_rate))],
            [Span(f"{totals.misses:,}", "bad" if totals.misses else "dim")],
            [Span(figures.usd(totals.cost_usd))],
            [lost_cell(totals.lost_usd, totals.lost_tokens)],
        ]
        for summary in summaries
        for totals in [summary.totals]
    ]
    return table(("session", "started", "turns", "hit", "reuse", "misses", "spent", "lost"), rows, right=range(2, 8))


def turn_table(calls: Sequence[CallReport]) -> list[Line]:
    several_lanes = len({call.lane for call in calls}) > 1
    rows = [
        [
            [Span(str(call.turn))],
            [Span(visible(call.lane) if several_lanes else "")],
            [figures.verdict(call)],
            [Span(figures.number(call.input_tokens))],
            [Span(figures.number(call.read_tokens))],
            [Span("" if call.written_tokens is None else f"{call.written_tokens:,}")],
            [gap_cell(call)],
            [Span(_milliseconds(call.limiter_wait_ms), "dim")],
            [Span(_milliseconds(call.latency_ms), "dim")],
            [Span("" if call.cost_usd is None else figures.usd(call.cost_usd))],
            [lost_cell(call.lost_usd, call.lost_tokens)],
            [Span(cause.code if (cause := call.main_cause) else "", "" if call.lost_tokens else "dim")],
        ]
        for call in calls
    ]
    header = (
        "turn",
        "lane",
        "verdict",
        "input",
        "read",
        "written",
        "gap",
        "limiter",
        "latency",
        "cost",
        "lost",
        "cause",
    )
    return table(header, rows, right=(0, *range(3, 11)))


def lost_cell(usd: float | None, tokens: int | None) -> Span:
    if not tokens:
        return Span("")
    return Span(f"{tokens:,} tok" if usd is None else figures.usd(usd), "bad")


def gap_cell(call: CallReport) -> Span:
    """With an exclamation mark where the pause outlasted the cache."""
    if call.gap_s is None:
        return Span("")
    too_long = call.lifetime_s is not None and call.gap_s > call.lifetime_s
    return Span(duration(call.gap_s) + "!", "warn") if too_long else Span(duration(call.gap_s), "dim")


def call_facts(call: CallReport, logged: Logged | None, width: int | None) -> list[Line]:
    headers = logged.headers if logged else {}
    tokens = (
        ("input", call.input_tokens),
        ("read", call.read_tokens),
        ("written", call.written_tokens),
        ("output", call.output_tokens),
    )
    facts = {
        "model": " at ".join(filter(None, (call.model, call.provider))),
        "started": call.started_unix_s is not None and figures.moment(call.started_unix_s),
        "latency": _milliseconds(call.latency_ms),
        "limiter": _milliseconds(call.limiter_wait_ms),
        "lane": call.lane,
        "parent": call.parent
        and f"{call.parent}, which it {'continues' if call.relation == 'continues' else 'branches from'}",
        "tokens": ", ".join(f"{count:,} {name}" for name, count in tokens if count is not None),
        "cost": call.cost_usd is not None and figures.usd(call.cost_usd),
        "lost": call.lost_tokens and f"{figures.usd(call.lost_usd)}: {reading(call)}",
        "provider": second_opinion(call),
        "error": call.error,
        "attempts": call.attempts > 1 and str(call.attempts),
        "worker": call.worker,
        "release": call.release,
        "request": next((headers[name] for name in REQUEST_ID_HEADERS if name in headers), None),
        "source": call.source + (f":{call.line}" if call.line else ""),
    }
    lines = [[Span(visible(call.id), "bold"), Span("  "), figures.verdict(call), Span(f" ({call.evidence})", "dim")]]
    for name, fact in facts.items():
        lines += paragraph([Span(f"{name:>9}: ", "dim")], str(fact), width) if fact else []
    return lines


def block_table(judged: JudgedCall, width: int | None) -> list[Line]:
    """The prompt's blocks in render order, then the reply's."""
    prompt = judged.prompt
    marked = {marker.end - 1 for marker in prompt.markers}
    places = [
        *(path_text(prompt.path(index)) for index in range(len(prompt.keys))),
        *["reply"] * len(judged.reply.blocks),
    ]
    rows = [
        [
            [Span(visible(path), "path")],
            [Span("◆" if index in marked else "", "warn")],
            [Span(visible(title_of(block)))],
            [Span(f"{block.size:,}", "dim")],
            [Span(visible(brief(" ".join(readable(block.value)[:400].split()), 100)), "dim")],
        ]
        for index, (path, block) in enumerate(zip(places, (*prompt.blocks, *judged.reply.blocks), strict=True))
    ]
    lines = table(("path", "", "block", "size", "starts with"), rows, right=(3,))
    lines.append([Span(f"{counted(len(prompt.keys), 'block')}; ◆ is a cache marker; --raw prints the request.", "dim")])
    return [clipped(line, width) for line in lines] if width else lines


def _milliseconds(time: float | None) -> str:
    return "" if time is None else duration(time / 1000)
