"""Rewrites recorded requests so that they no longer have what the findings blame."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from replay.analysis.cache.entries import prompt_tokens
from replay.analysis.cause import CauseKind, Revision
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.causes._throw_away import ThrowAwayMarked
from replay.causes.cache_identity import CACHE_IDENTITY
from replay.causes.catalog import KINDS, kind_of
from replay.causes.model_changed import MODEL_CHANGED
from replay.causes.reply_altered import REPLY_ALTERED
from replay.causes.tools_changed import TOOLS_CHANGED
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.findings import findings_of
from replay.diagnosis.results import CallReport, Cause
from replay.diagnosis.stream import Result
from replay.model.call import Visible
from replay.rerun.fixes.drafts import is_writable, only_traced, relinked
from replay.rerun.fixes.marker_placing import needing_newest_marker, with_markers_fixed
from replay.rerun.fixes.prompts import Splice, own_pieces, with_pieces
from replay.rerun.fixes.settings import with_parents_settings
from replay.rerun.fixes.strangers import Kinship
from replay.rerun.fixes.tools import all_tools, tool_names

NOT_NAMED = "not named with --fix"

Prospects = dict[tuple[str, str, str], tuple[str, str]]
"""By a call's id and the code and place of its cause: what stands in the way of a fix, and what the fix does."""


class Remedy(Struct, frozen=True, kw_only=True):
    code: str
    path: str
    calls: list[str]
    how: str
    """What the fix does, or why there is none."""


def fixed(calls: Sequence[JudgedCall], codes: Collection[str]) -> list[JudgedCall]:
    """A version of each call, in the same order. One that needs no change is returned as it is."""
    kinds = {KINDS[code] for code in codes if KINDS[code].remedy}
    newest, kinship = needing_newest_marker(calls, kinds), Kinship(calls)
    tools = all_tools(calls, kinship.strangers) if TOOLS_CHANGED in kinds else {}
    versions: dict[JudgedCall, JudgedCall] = {}
    revisions = defaultdict[str, list[Revision]](list)
    for revision in (each for call in calls for cause in call.judgement.causes for each in cause.revisions):
        revisions[revision.call].append(revision)
    for recorded in calls:
        version, before = relinked(recorded, versions), recorded.parent
        troubled = bool(recorded.judgement.causes) or version is not recorded or before in newest
        if (troubled or recorded in tools) and is_writable(recorded.call) and not recorded.call.request.damaged:
            sections, mended = own_pieces(recorded.prompt), version.parent
            if troubled and before and mended and _comparable(before, recorded):
                # The diagnosis lists the edits of a conversation with no markers too, though they cost nothing yet.
                chosen = kinds | {each.was.kind for each in revisions.get(recorded.id, ()) if each.now.kind in kinds}
                splice = Splice(
                    before, recorded, mended, chosen, caches_all=before in newest or not before.prompt.markers
                )
                sections[1] = splice.system()
                if recorded not in kinship.strangers or tool_names(mended) == tool_names(recorded):
                    sections[0] = splice.tools()
                if kinship.may_restore_history(recorded, mended):
                    sections[2] = splice.history()
            if recorded in tools and not (recorded.held_from and recorded.call.dialect.inherits_head):
                sections[0] = tools[recorded]
            version = with_parents_settings(recorded, with_pieces(version, *sections), kinds)
        versions[recorded] = version
    versions = kinship.with_foreign_words_crossed_out(versions, tools)
    return with_markers_fixed(calls, list(versions.values()), kinds, newest)


def remedies(
    diagnosed: DiagnosedLog, calls: Sequence[CallReport], codes: Collection[str]
) -> tuple[list[Remedy], list[Remedy]]:
    return remedies_from(prospects_of(diagnosed, calls), calls, diagnosed.reports, codes)


def prospects_of(diagnosed: DiagnosedLog, calls: Sequence[CallReport]) -> Prospects:
    return {
        (call.id, cause.code, cause.place): _prospect(cause, diagnosed.result(call.id))
        for call in calls
        if call.request_logged
        for cause in call.causes
    }


def remedies_from(
    prospects: Prospects, calls: Sequence[CallReport], reports: Mapping[str, CallReport], codes: Collection[str]
) -> tuple[list[Remedy], list[Remedy]]:
    """The findings that these codes undo, and those that stay."""
    undone, left = list[Remedy](), list[Remedy]()
    for finding in findings_of(calls, reports) if codes else ():
        by_reason: dict[str, tuple[str, list[str]]] = {}
        for name in finding.calls:
            cause = finding.cause_in(reports[name])
            in_the_way, remedy = prospects[name, cause.code, cause.place]
            reason = in_the_way or ("" if finding.code in codes else NOT_NAMED)
            by_reason.setdefault(reason, (reason or remedy, []))[1].append(name)
        for reason, (how, names) in by_reason.items():
            (left if reason else undone).append(Remedy(code=finding.code, path=finding.path, calls=names, how=how))
    return undone, left


def _prospect(cause: Cause, result: Result) -> tuple[str, str]:
    kind = kind_of(cause.code)
    facts = [each.facts for each in result.causes if (each.kind.code, each.place) == (cause.code, cause.place)]
    in_the_way = (facts and facts[0].obstacle) or (obstacle(result.judged, kind) if result.judged else kind.obstacle)
    moves_marker = any(isinstance(each, ThrowAwayMarked) for each in facts)
    return in_the_way, "the marker moves ahead of the throw-away text" if moves_marker else kind.remedy


def obstacle(judged: JudgedCall, kind: CauseKind) -> str:
    """Why no rewrite of the requests undoes a cause of this kind in this call. Empty if one does."""
    parent = judged.parent
    if not kind.remedy:
        return kind.obstacle
    if not is_writable(judged.call):
        return only_traced(judged.call) or f"replay cannot write requests in the {judged.call.dialect.name} format"
    if kind.check == "never-cached" and (prompt_tokens(judged) < judged.rules.minimum_tokens or not judged.breakpoints):
        return "the whole prompt is too short to cache"
    if parent is None or not (kind.is_edit or kind is CACHE_IDENTITY):
        return ""
    if kind is MODEL_CHANGED and parent.model == judged.model:
        return "the server chose the other model"
    if kind is TOOLS_CHANGED and judged.prompt.is_opening and not judged.held_from:
        return "the two calls may be of different conversations"
    if not _comparable(parent, judged):
        return "the two requests are in different formats, or one is damaged"
    edits_history = Visible.HISTORY in kind.needs and kind is not REPLY_ALTERED
    return "the server holds this history" if edits_history and (parent.held_from or judged.held_from) else ""


def _comparable(parent: JudgedCall, child: JudgedCall) -> bool:
    """Whether pieces of one request can be copied into the other."""
    old, new = parent.call, child.call
    return (
        old.dialect is new.dialect
        and old.dialect.root(old.request.outline()) == new.dialect.root(new.request.outline())
        and not (old.request.damaged or new.request.damaged)
        and parent.prompt.partial == child.prompt.partial
        and not Pair(parent, child).is_opaque
    )
