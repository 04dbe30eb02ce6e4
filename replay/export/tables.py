"""The tables of a report, as plain text in cells."""

from collections.abc import Container, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from replay.diagnosis.results import CallReport, GroupSummary, ReleaseSummary
from replay.export.bundle.lines import Landmark
from replay.export.censor import Censor
from replay.export.selection import Selection
from replay.report import figures
from replay.report.listings import gap_cell, group_cells, lost_cell
from replay.report.why_text import RELEASE_FIGURES, release_cells
from replay.rerun.whatif_results import Option

_TURNS_AROUND = 2
_GROUPS_SHOWN = 10


class Table(Struct):
    rows: Sequence[Mapping[str, str]]
    """Each maps the columns' titles to its cells."""
    figures: Container[str]
    """The titles of the columns that are aligned to the right."""
    subject: int | None = None
    """The row to emphasise."""
    note: str = ""

    def without_empty_columns(self) -> "Table":
        kept = [title for title in self.rows[0] if any(row[title] not in ("", figures.UNKNOWN) for row in self.rows)]
        return replace(self, rows=[{title: row[title] for title in kept} for row in self.rows])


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


def group_table(by: str, groups: Sequence[GroupSummary], censor: Censor) -> Table:
    masked = (replace(group, name=group.name and censor.name(group.name)) for group in groups[:_GROUPS_SHOWN])
    rows = [{title: cell.text for title, cell in group_cells(by, group).items()} for group in masked]
    more = f"{len(groups) - len(rows):,} more spent less." if len(groups) > len(rows) else ""
    return Table(rows, rows[0].keys() - {by}, note=more)


def savings_table(options: Sequence[Option], lost_usd: float | None) -> Table:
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
    exceeds_loss = lost_usd and any((each.saved_usd or 0) > lost_usd * 1.01 for each in options)
    note = "A fix saves more than was lost if it also lets calls read what no earlier call had left for them."
    return Table(rows, ("saved", "bill", "hit rate", "tokens not read"), note=note if exceeds_loss else "")
