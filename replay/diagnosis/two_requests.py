"""Diagnoses two requests that were saved apart, for `replay diff a.json b.json`."""

from msgspec.structs import replace

from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.comparison import Comparison, compare
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Diagnoser
from replay.model.call import Logged


def as_two_turns(
    before: DiagnosedLog, after: DiagnosedLog, old_name: str, new_name: str
) -> tuple[CallReport, Comparison]:
    """The one call of `after`, diagnosed as if it came right after that of `before`. The names stand for their ids."""
    [first], [second] = ([judged.call for judged in each.sent()] for each in (before, after))
    second = replace(second, session=first.session)
    if (second.started or 0) < (first.started or 0):
        second = replace(second, started=None, visible=second.visible.given_start(None))
    old, new, report = _in_turn(first, second, as_next_turn=False)
    # Two requests may be two questions behind one head. Otherwise the user's word is taken that one follows the other.
    if new.link is None or not (report.causes or new.continues or Pair(old, new).same_head):
        old, new, report = _in_turn(first, second, as_next_turn=True)
    comparison = replace(compare(old, new, is_parent=new.continues), before=old_name, after=new_name)
    return replace(report, id=new_name, parent=old_name, relation=None), comparison


def _in_turn(first: Logged, second: Logged, *, as_next_turn: bool) -> tuple[JudgedCall, JudgedCall, CallReport]:
    diagnoser = Diagnoser()
    old = diagnoser.diagnose(first, 1).judged
    assert old is not None
    result = diagnoser.diagnose(second, 2, parent=(old, True) if as_next_turn else None)
    assert result.judged is not None
    return old, result.judged, result.report
