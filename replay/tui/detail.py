"""The side of the screen that explains one call: its answer, and its diff."""

from msgspec import Struct
from msgspec.structs import replace
from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.worker import get_current_worker

from replay.diagnosis.comparison import Picture
from replay.diagnosis.results import CallReport, Cause, Finding
from replay.errors import ReplayError
from replay.model.call import session_of
from replay.report.diff_layout import Look, Row, diff_rows
from replay.report.diff_text import SAME_KEY
from replay.report.lines import visible
from replay.tui.answer import Answer, AnswerView, answer_title
from replay.tui.diff_view import DiffView
from replay.tui.source import Snapshot, Source

_CONTEXTS = (0, 1, 3, 6, 12, 30, 100)
_ROWS_TO_READ = 12
_PARENT, _PREVIOUS, _BASELINE = "parent", "previous turn", "baseline"


class _Compared(Struct, frozen=True, kw_only=True):
    rows: list[Row] = []
    picture: Picture | None = None
    against: str = ""
    message: str = ""


class Detail(Vertical):
    def __init__(self, source: Source) -> None:
        super().__init__(id="detail")
        self.answer, self.diff = AnswerView(id="answer"), DiffView(id="diff")
        self.call: CallReport | None = None
        self.cause: Cause | None = None
        self._source = source
        self._snapshot = Snapshot()
        self._look = Look()
        self._versus = _PARENT
        self._baseline: str | None = None

    def compose(self) -> ComposeResult:
        yield from (self.answer, self.diff)

    def on_resize(self) -> None:
        """Above the diff, the answer leaves it a few rows, and many while it is read."""
        height, is_above = self.size.height, not self.screen.has_class("-wide")
        spared = max(_ROWS_TO_READ * self.diff.has_focus, (height - _ROWS_TO_READ) // 2) if is_above else 0
        self.answer.fit_into(height - max(spared, is_above))

    def explain(self, snapshot: Snapshot, call: CallReport, cause: Cause | None) -> None:
        self._snapshot, self.call, self.cause = snapshot, call, cause
        self._update()

    @property
    def finding(self) -> Finding | None:
        """The one that the shown cause is part of."""
        call, cause = self.call, self.cause
        alike = (each for each in self._snapshot.findings if cause and each.is_about(cause))
        return next((each for each in alike if call and call.id in each.calls), None)

    def next_cause(self) -> None:
        if self.call and self.cause:
            causes = self.call.causes
            self.cause = causes[(causes.index(self.cause) + 1) % len(causes)]
            self._update()

    def next_versus(self) -> None:
        choices = [_PARENT, _PREVIOUS, *([_BASELINE] if self._baseline else [])]
        self._versus = choices[(choices.index(self._versus) + 1) % len(choices)]
        self._update()

    def toggle_baseline(self) -> None:
        if self.call:
            cleared = self._baseline == self.call.id
            self._baseline, self._versus = (None, _PARENT) if cleared else (self.call.id, _BASELINE)
            self._update()

    def toggle_whitespace(self) -> None:
        self._look = replace(self._look, whitespace=not self._look.whitespace)
        self._update()

    def change_context(self, step: int) -> None:
        index = min(max(_CONTEXTS.index(self._look.context) + step, 0), len(_CONTEXTS) - 1)
        self._look = replace(self._look, context=_CONTEXTS[index])
        self._update()

    def _update(self) -> None:
        if call := self.call:
            other = {_PREVIOUS: f"{call.session}:{call.turn - 1}", _BASELINE: self._baseline}.get(self._versus)
            self._compare(call, other if other in self._snapshot.reports else None)

    @work(thread=True, exclusive=True, group="detail")
    def _compare(self, call: CallReport, other: str | None) -> None:
        worker = get_current_worker()
        with self._source.lock:
            if worker.is_cancelled:  # A held key queues many turns, and only the last is wanted.
                return
            try:
                compared = self._compared(call, other)
            except ReplayError as error:
                compared = _Compared(message=visible(str(error)))
        self.app.call_from_thread(lambda: None if worker.is_cancelled else self._show(call, compared))

    def _compared(self, call: CallReport, other: str | None) -> _Compared:
        before = other or call.parent
        diagnosed = self._source.payloads.log_of({call.session, *([session_of(before)] if before else [])})
        comparison, message = diagnosed.compare(call.id, other), ""
        against = "a look-up's key, not a prompt" if call.is_lookup else "no earlier call shares enough with it"
        if before := comparison.before:
            against = f"against {call.name_of(before)} ({self._versus if other else _PARENT})"
            if all(hunk.op == "new" for hunk in comparison.hunks):
                message = SAME_KEY if call.is_lookup else "Nothing that was sent before has changed."
        picture = None if call.is_lookup else diagnosed.picture(call.id)
        return _Compared(
            rows=list(diff_rows(comparison, self._look)),
            picture=picture,
            against=against,
            message=visible(comparison.unseen) or message,
        )

    def _show(self, call: CallReport, compared: _Compared) -> None:
        cause, finding = self.cause, self.finding
        self.answer.border_title = Content(answer_title(call, cause))
        totals = self._snapshot.totals
        answer = Answer(
            call=call,
            cause=cause,
            finding=finding,
            reports=self._snapshot.reports,
            picture=compared.picture,
            with_category=totals is not None and len(totals.lost_by_category) > 1,
        )
        self.answer.show(answer)
        self.diff.border_title = Content(visible(f"[4] Diff · {compared.against}".rstrip(" ·")))
        self.diff.show(compared.rows, cause.path if cause else "", compared.message)
