"""The lists of sessions and of findings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from replay.diagnosis.results import CallReport, Finding, SessionSummary, Totals
from replay.report import figures
from replay.report.lines import Line, Span, cells, visible
from replay.report.listings import lost_cell, saving_cell, session_cells
from replay.tui.item_list import Cells, Column, ItemList, end_of
from replay.tui.labels import Labels

_LEAST_TEXT = 16
_NAME_SHARE = 0.25  # Of the width, beside a first prompt.


class SessionList(ItemList[SessionSummary]):
    NAME = "[1] Sessions"
    HELP_TEXT = "Each session with its first prompt, what it spent and what it lost. Enter opens its turns."
    BINDINGS: ClassVar[list[BindingType]] = [Binding("o", "sort", "Sort", tooltip="Sort by the next column")]
    SPARE_COLUMNS = ("started", "hit", "misses", "turns")
    _ORDERS: ClassVar[dict[str, Callable[[SessionSummary], tuple[float, ...] | str]]] = {
        "spent": lambda each: (-(each.totals.cost_usd or 0), *_by_loss(each.totals), -each.totals.input_tokens),
        "lost": lambda each: _by_loss(each.totals),
        "newest": lambda each: (-(each.started_unix_s or 0), 0),
        "misses": lambda each: (-each.totals.misses, 0),
        "hit rate": lambda each: (each.totals.hit_rate or 0, 0),
        "turns": lambda each: (-each.totals.calls, 0),
        "name": lambda each: each.session,
    }
    _order = "spent"

    def __init__(self, labels: Labels, *, id: str) -> None:
        super().__init__(id=id)
        self._labels = labels
        self.calls: Mapping[str, Sequence[CallReport]] = {}
        self.found: set[str] = set()
        """The sessions in whose text the query occurs."""

    def columns(self) -> dict[str, Column]:
        totals = [each.totals for each in self.everything]
        # A transcript's name holds its first prompt already.
        has_prompts = any(not own[0].coding_agent and self._labels.has_words(own[0]) for own in self.calls.values())
        name = min(max(len(each.session) for each in self.everything), int(self.text_width * _NAME_SHARE))
        return {
            "session": Column(name) if has_prompts else Column(2 * _LEAST_TEXT, grows=True),
            "first prompt": Column(_LEAST_TEXT * has_prompts, grows=True),
            "started": Column(12 * any(each.started_unix_s for each in self.everything)),
            "turns": Column(len(f"{max(each.calls for each in totals):,}"), is_figure=True),
            "hit": Column(4 * any(each.hit_rate is not None for each in totals), is_figure=True),
            "misses": Column(any(each.misses for each in totals), is_figure=True),
            "spent": Column(8 * any(each.cost_usd is not None for each in totals), is_figure=True),
            "lost": _lost_column(totals),
        }

    def row(self, item: SessionSummary, columns: Mapping[str, Column]) -> Cells:
        return session_cells(item) | {
            "session": Span(end_of(item.session, columns["session"].width)),
            "first prompt": Span(visible(self._first_prompt(item.session)) if "first prompt" in columns else "", "dim"),
            "started": Span(figures.clock(item.started_unix_s, "%b %d %H:%M"), "dim"),
            "lost": _lost_or_saving(item.totals),
        }

    @property
    def worst(self) -> SessionSummary:
        """The one that lost most, or else spent most."""
        return min(self.everything, key=lambda each: (*_by_loss(each.totals), -(each.totals.cost_usd or 0)))

    def _first_prompt(self, session: str) -> str:
        """Of its longest lane, since an agent may begin with a side call, such as one that makes a title."""
        calls = self.calls[session][:20]
        lanes = [call.lane for call in calls]
        return self._labels.users_words(calls[lanes.index(max(lanes, key=lanes.count))])

    def key(self, item: SessionSummary) -> str:
        return item.session

    def matches(self, item: SessionSummary, query: str) -> bool:
        return query in item.session.lower() or item.session in self.found

    def arranged(self, items: list[SessionSummary]) -> list[SessionSummary]:
        return sorted(items, key=self._ORDERS[self._order])

    def state(self) -> list[str]:
        return [f"by {self._order}", *super().state()]

    def action_sort(self) -> None:
        names = list(self._ORDERS)
        self._order = names[(names.index(self._order) + 1) % len(names)]
        self.fill()


class FindingList(ItemList[Finding]):
    NAME = "[2] Findings"
    HELP_TEXT = "Each cause across all sessions, the costliest first. Enter goes to the call that it cost most."
    SPARE_COLUMNS = ("category", "calls")

    def columns(self) -> dict[str, Column]:
        return {
            "cause": Column(max(len(each.code) for each in self.everything)),
            "what": Column(2 * _LEAST_TEXT, grows=True),
            "category": Column(8),
            "calls": Column(len(f"{max(map(_calls_hit, self.everything)):,}"), is_figure=True),
            "lost": _lost_column(self.everything),
        }

    def row(self, item: Finding, columns: Mapping[str, Column]) -> Cells:
        gap = "  " if item.path else ""
        return {
            "cause": Span(item.code, "" if item.lost_tokens else "dim"),
            "what": [Span(visible(item.path), "path"), Span(visible(gap + item.summary), "dim")],
            "calls": Span(f"{_calls_hit(item):,}"),
            "category": Span(item.category, "" if item.category == "fixable" and item.lost_tokens else "dim"),
            "lost": _lost_or_saving(item),
        }

    def key(self, item: Finding) -> tuple[str, ...]:
        return item.identity

    def matches(self, item: Finding, query: str) -> bool:
        return query in f"{item.code} {item.category} {item.path} {item.summary} {item.agent}".lower()

    def empty(self) -> Line:
        return super().empty() if self.everything else [Span("No findings.", "dim")]


def _calls_hit(finding: Finding) -> int:
    return len(finding.calls) + finding.calls_left_out


def _by_loss(totals: Totals) -> tuple[float, ...]:
    return -(totals.lost_usd or 0), -totals.lost_tokens, -(totals.avoidable_usd or 0), -totals.avoidable_tokens


def _lost_column(items: Iterable[Finding | Totals]) -> Column:
    widths = (cells(_lost_or_saving(each).text) for each in items if each.lost_tokens or each.avoidable_tokens)
    return Column(max(widths, default=0), is_figure=True)


def _lost_or_saving(item: Finding | Totals) -> Span:
    if item.lost_tokens or not item.avoidable_tokens:
        return lost_cell(item.lost_usd, item.lost_tokens)
    return Span(f"save {saving_cell(item).text.removesuffix(' tok')}", "warn")
