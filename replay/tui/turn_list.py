"""The list of turns: a session's, or those that a finding hit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from replay.diagnosis.results import LOOKUP_LANE, CallReport
from replay.report import figures
from replay.report.lines import Span, visible
from replay.report.listings import turn_cells
from replay.report.pictures import token_bar
from replay.tui.item_list import Cells, Column, ItemList, end_of
from replay.tui.labels import Labels
from replay.wording import brief

_CALL_WIDTH, _LEAST_GIST = 14, 18
_ROOMY_FROM = 120


class TurnList(ItemList[CallReport]):
    NAME = "[3] Turns"
    HELP_TEXT = (
        "Each turn with the user's words, or the tool that its reply calls. A bar is its input to scale: █ read from "
        "the cache, ▒ written to it, ░ uncached. A gap with ! outlasted the cache. A verdict with ? is predicted. "
        "Enter opens the diff."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "misses", "Misses", tooltip="Show only misses, or all turns"),
        Binding("l", "lane", "Lane", tooltip="Show only the next lane"),
    ]
    SPARE_COLUMNS = ("latency", "lost", "gap", "tokens", "lane", "cost")

    def __init__(self, labels: Labels, *, id: str) -> None:
        super().__init__(id=id)
        self.found: Mapping[str, str] = {}
        """By call, the text around the query."""
        self._labels = labels
        self._scope = ""
        self._only_misses = False
        self._lane: str | None = None
        self._lanes: dict[str, CallReport] = {}
        """With the first call of each."""
        self._lanes_of_agents = Counter[str]()
        self._largest = 1
        self._clock = ""

    def show_turns(self, scope: str, calls: Sequence[CallReport], keep: str | None) -> None:
        """`scope` is the session or the finding that they belong to."""
        firsts = {call.lane: call for call in reversed(calls)}
        self._scope, self._lanes = scope, {lane: firsts[lane] for lane in dict.fromkeys(call.lane for call in calls)}
        self._lanes_of_agents = Counter(call.agent for call in self._lanes.values())
        self._lane = self._lane if self._lane in self._lanes else None
        self._largest = max((call.input_tokens or 0 for call in calls), default=1)
        days = {call.started_unix_s // 86_400 for call in calls if call.started_unix_s is not None}
        self._clock = "%b %d %H:%M" if len(days) > 1 else "%H:%M:%S" if days else ""
        self.fill(calls, keep)

    @property
    def has_lanes(self) -> bool:
        return len(self._lanes) > 1

    def columns(self) -> dict[str, Column]:
        calls, is_roomy = self.everything, self.text_width >= _ROOMY_FROM
        is_mixed = any(call.session != calls[0].session for call in calls)
        named = max(len(lane) if self._is_named(lane) else 99 for lane in self._lanes)
        return {
            "call": Column(is_mixed and min(max(len(call.id) for call in calls), _CALL_WIDTH * (1 + is_roomy))),
            "turn": Column(not is_mixed and len(str(calls[-1].turn)), is_figure=True),
            "UTC": Column(len(figures.clock(0, self._clock))),
            "verdict": Column(9 if any(call.verdict == "uncached" for call in calls) else 7),
            "tokens": Column((20 if is_roomy else 8) * any(call.read_tokens is not None for call in calls)),
            "lane": Column(self.has_lanes and min(named, 22 if is_roomy else 10)),
            "about": Column(_LEAST_GIST * any(map(self._labels.has_words, calls)), grows=True),
            "gap": Column(7 * any(call.gap_s is not None for call in calls), is_figure=True),
            "latency": Column(any(call.latency_ms is not None for call in calls), is_figure=True),
            "cost": Column(7 * any(call.cost_usd is not None for call in calls), is_figure=True),
            "lost": Column(
                max((7 if call.lost_usd else 11 for call in calls if call.lost_tokens), default=0), is_figure=True
            ),
            "cause": Column(
                max((len(cause.code) for call in calls if call.causes and (cause := call.main_cause)), default=0)
            ),
        }

    def row(self, item: CallReport, columns: Mapping[str, Column]) -> Cells:
        about = (self.query_text and self.found.get(item.id)) or self._labels.gist(item)
        return {
            **turn_cells(item),
            "call": Span(end_of(item.id, columns["call"].width) if "call" in columns else ""),
            "UTC": Span(figures.clock(item.started_unix_s, self._clock), "dim"),
            "tokens": token_bar(item, self._largest, columns["tokens"].width) if "tokens" in columns else [],
            "lane": Span(visible(self._name_of(item.lane)) if "lane" in columns else "", "dim"),
            "about": Span(visible(about), "" if about.startswith("“") else "dim"),
            "cost": Span(figures.usd(item.cost_usd).replace("<$0.0001", "~$0")),
        }

    def _is_named(self, lane: str) -> bool:
        """By an agent's name, which no other lane has."""
        agent = self._lanes[lane].agent
        return lane == LOOKUP_LANE or (bool(agent) and self._lanes_of_agents[agent] == 1)

    def _name_of(self, lane: str) -> str:
        return lane if self._is_named(lane) else self._labels.users_words(self._lanes[lane]) or lane

    def key(self, item: CallReport) -> str:
        return item.id

    def matches(self, item: CallReport, query: str) -> bool:
        facts = " ".join([item.id, item.lane, item.verdict, item.model, *(cause.code for cause in item.causes)])
        return item.id in self.found or query in facts.lower()

    def arranged(self, items: list[CallReport]) -> list[CallReport]:
        return [call for call in items if self._lane in (None, call.lane) and (call.missed or not self._only_misses)]

    def state(self) -> list[str]:
        narrowed = [
            "misses only" * self._only_misses,
            f"lane {brief(self._name_of(self._lane), 22)}" if self._lane else "",
        ]
        return [*filter(None, [end_of(self._scope, 22), *narrowed]), *super().state()]

    def clear_filters(self) -> bool:
        had, self._only_misses, self._lane = self._only_misses or self._lane is not None, False, None
        return super().clear_filters() or had

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "lane" or self.has_lanes

    def action_misses(self) -> None:
        self._only_misses = not self._only_misses
        self.refilter()

    def action_lane(self) -> None:
        choices = [None, *self._lanes]
        self._lane = choices[(choices.index(self._lane) + 1) % len(choices)]
        self.refilter()
