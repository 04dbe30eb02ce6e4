"""The answer for one call: its cause, place, cost and fix, above a picture of its prefix."""

from collections.abc import Mapping

from msgspec import Struct

from replay.diagnosis.comparison import Picture
from replay.diagnosis.results import CallReport, Cause, Finding
from replay.report import figures
from replay.report.lines import Line, Span, clipped, label, paragraph, visible
from replay.report.pictures import prefix_lines
from replay.report.why_text import (
    FIRST_DIFFERENCE,
    cause_lines,
    evidence_notes,
    finding_cost,
    reading,
    saving_words,
    source_lines,
)
from replay.tui.line_view import LineView
from replay.wording import duration

_VERDICTS = {
    "hit": "it read all that was expected",
    "cold": "nothing earlier was there to read",
    "local": "LangChain's response cache served it",
    "error": "there is no successful reply",
}


class Answer(Struct, frozen=True, kw_only=True):
    call: CallReport
    cause: Cause | None
    finding: Finding | None
    reports: Mapping[str, CallReport]
    picture: Picture | None
    with_category: bool


class AnswerView(LineView, can_focus=False):
    _content: Answer | list[Line] | None = None
    _room = 0

    def show(self, content: Answer | list[Line]) -> None:
        self._content = content
        lines = _fitting(content, self.text_width, self._room) if isinstance(content, Answer) else content
        self.styles.height = len(lines) + self.styles.gutter.height
        self.show_lines(lines)

    def fit_into(self, rows: int) -> None:
        if rows - self.styles.gutter.height != self._room:
            self._room = rows - self.styles.gutter.height
            self.on_resize()

    def on_resize(self) -> None:
        if self._content is not None:
            self.show(self._content)


def _fitting(answer: Answer, width: int, room: int) -> list[Line]:
    """With too little room the notes go, and then the picture."""
    picture = prefix_lines(answer.picture, width) if answer.picture else []
    if len(lines := [*_told(answer, width, compact=False), *([[], *picture] if picture else [])]) <= room:
        return lines
    lines = _told(answer, width, compact=True)
    return lines + picture if len(lines + picture) <= room else lines


def _told(answer: Answer, width: int, *, compact: bool) -> list[Line]:
    call, cause = answer.call, answer.cause
    if cause is None:
        lines = [[figures.verdict(call), Span(f": {_VERDICTS.get(call.verdict, '')}", "bold")]]
        lines += paragraph([label("note")], reading(call), width)
    else:
        lines = [clipped(line, width) for line in cause_lines(call, cause, width)]
        if compact and cause.excerpt and lines[-1][-1] == FIRST_DIFFERENCE:
            lines.pop()
        if answer.finding:
            lines += [clipped(line, width) for line in source_lines(answer.finding, None)[: 1 if compact else None]]
        lines += paragraph([label("cost")], _cost(answer, cause), width)
        for note in [] if compact else evidence_notes(call, cause):
            lines += paragraph([label("note")], note, width)
        saving = saving_words(cause.avoidable_usd) if cause.role == "counted" else ""
        lines += paragraph([label("fix", "good")], cause.fix + saving, width)
    return lines


def answer_title(call: CallReport, cause: Cause | None) -> str:
    several = f"cause {call.causes.index(cause) + 1} of {len(call.causes)}" if cause and len(call.causes) > 1 else ""
    tokens = "" if call.input_tokens is None else f"{call.input_tokens:,} tokens"
    waited = f"waited {duration(call.limiter_wait_ms / 1000)} for the limiter" if call.limiter_wait_ms else ""
    evidence = cause.evidence if cause and cause.role == "advice" else call.evidence
    return visible(" · ".join(filter(None, [f"Turn {call.turn}", evidence, several, waited, call.model, tokens])))


def _cost(answer: Answer, cause: Cause) -> str:
    call, finding = answer.call, answer.finding
    overall = finding_cost(finding, answer.reports, answer.with_category) if finding else ""
    if cause.role != "counted" or not call.lost_tokens:
        return (
            overall
            if finding and not finding.lost_tokens
            else "nothing on this turn" + ", where another cause strikes first" * bool(call.lost_tokens)
        )
    if finding and len(finding.calls) == 1:
        return overall
    here = f"{call.lost_tokens:,} tokens" if call.lost_usd is None else figures.usd(call.lost_usd)
    return f"{here} here" + (f"; {overall}" if overall else "")
