"""The tables of a report, as plain text in cells."""

from collections.abc import Container, Mapping, Sequence

from msgspec import Struct

from replay.diagnosis.results import CallReport, ReleaseSummary
from replay.export.bundle.lines import Landmark
from replay.export.selection import Selection
from replay.report import figures
from replay.report.listings import gap_cell, lost_cell
from replay.report.why_text import RELEASE_FIGURES, release_cells
from replay.rerun.whatif_results import Option

_TURNS_AROUND = 2


class Table(Struct):
    rows: Sequence[Mapping[str, str]]
    """Each maps the columns' titles to its cells."""
    figures: Container[str]
    """The titles of the columns that are aligned to the right."""
    subject: int | None = None
    """The row to emphasise."""


def turn_table(selection: Selection, call: CallReport) -> Table:
    """A call among its neighbours, after its parent."""
    near = [each for each in selection.diagnosed.sessions[call.session] if abs(each.turn - call.turn) <= _TURNS_AROUND]
    parent = selection.diagnosed.reports.get(call.parent or "")
    calls = ([parent] if parent and all(parent is not each for each in near) else []) + near
    rows = [
        {
            "turn": str(each.turn) if each.session == call.session else selection.censor.call_id(each.id),
            "verdict": figures.verdict(each).text,
            "input": figures.number(each.input_tokens),
            "read": figures.number(each.read_tokens),
            "written": figures.number(each.written_tokens),
            "gap": gap_cell(each).text,
            "cost": figures.usd(each.cost_usd),
            "lost": lost_cell(each.lost_usd, each.lost_tokens).text,
            "cause": cause.code if (cause := each.main_cause) else "",
        }
        for each in calls
    ]
    return Table(rows, ("input", "read", "written", "gap", "cost", "lost"), [each.id for each in calls].index(call.id))


def marker_table(landmarks: Sequence[Landmark], path: str, *, has_parent: bool) -> Table:
    """`path` is the block that the finding names."""

    def marker(lifetime: str) -> str:
        return "◆" if lifetime == "default" else lifetime and f"◆ {lifetime}"

    rows = [
        {"block": each.path, "holds": each.title, "ends at byte": f"{each.end:,}", "marker": marker(each.marker)}
        | (
            {"parent had it": "yes" if each.is_shared else "no", "parent's marker": marker(each.parents_marker)}
            if has_parent
            else {}
        )
        for each in landmarks
    ]
    return Table(rows, ("ends at byte",), next((at for at, each in enumerate(landmarks) if each.path == path), None))


def release_table(releases: Sequence[ReleaseSummary]) -> Table:
    return Table(list(map(release_cells, releases)), RELEASE_FIGURES)


def savings_table(options: Sequence[Option]) -> Table:
    rows = [
        {
            "with": f"`replay whatif {each.option}`",
            "saved": figures.usd(each.saved_usd),
            "bill": figures.usd(each.whatif_usd),
            "hit rate": figures.percent(each.hit_rate),
            "tokens not read": figures.number(each.unread_tokens),
        }
        for each in options
    ]
    return Table(rows, ("saved", "bill", "hit rate", "tokens not read"))
