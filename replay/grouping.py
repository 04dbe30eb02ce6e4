"""What `ls --by` says of a target. Of a large one, it never holds all calls."""

from functools import partial

from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.groups import GroupTally, group_summaries, group_tally
from replay.diagnosis.results import CallReport, GroupSummary
from replay.folders import is_rerun
from replay.loading import Filters, Loader


def groups_of(loader: Loader, by: str) -> tuple[list[GroupSummary], list[str]]:
    """With the warnings about the target."""
    if (done := loader.in_parts(partial(_tally, by, loader.filters))) and any(done.seen):
        return group_summaries(by, done.seen), done.warnings
    opened = loader.open()
    return group_summaries(by, [group_tally(by, opened.calls)]), opened.listing_warnings()


def _tally(by: str, filters: Filters, diagnosed: DiagnosedLog, own: list[CallReport]) -> GroupTally:
    return group_tally(by, (call for call in filters.among(own) if not is_rerun(call.session)))
