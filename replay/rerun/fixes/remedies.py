"""Rewrites recorded requests so that they no longer have what the findings blame."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from replay.analysis.cache_model import prompt_tokens
from replay.analysis.causes.lookups import WARNING_CODES
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.findings import findings_of
from replay.diagnosis.results import EDIT_CODES, CallReport, Cause
from replay.rerun.fixes.drafts import relinked
from replay.rerun.fixes.marker_placing import needing_newest_marker, with_markers_fixed
from replay.rerun.fixes.prompts import Splice, own_pieces, with_pieces
from replay.rerun.fixes.settings import with_parents_settings
from replay.rerun.fixes.strangers import Kinship
from replay.rerun.fixes.tools import all_tools, tool_names

REMEDIES = {
    "model-changed": "the conversation stays on its first model",
    "tools-changed": "all tools are bound from the start, each with its first definition",
    "tools-reordered": "the tools keep their first order",
    "key-order": "the keys keep their first order",
    "volatile-value": "the value is frozen",
    "system-changed": "the system prompt stays as it was first sent",
    "history-edited": "old messages go back unchanged",
    "history-reordered": "old messages keep their order",
    "history-dropped": "the dropped messages stay",
    "thinking-dropped": "the reasoning blocks stay",
    "setting-changed": "the setting keeps its first value",
    "reply-altered": "the reply goes back as it came",
    "lookback": "a second marker stays where the previous request had its last",
    "no-breakpoint": "markers are added",
    "below-minimum": "a marker is added where the prefix is long enough",
    "breakpoint-misplaced": "a marker is added at the end of the repeated part",
    "too-many-breakpoints": "the oldest markers are removed",
    "concurrent": "the calls wait until the first reply begins",
    "cache-identity": "the conversation stays with one cache",
}
_OBSTACLES = {
    "compaction": "the summary is there to shorten the history",
    "server-edit": "the provider made this edit",
    "varying-start": "only you can tell where the varying text may go",
    "expired": "no change to the prompt shortens a pause; try --ttl",
    **dict.fromkeys(("response-cache-miss", *sorted(WARNING_CODES)), "it is in LangChain's cache, not the provider's"),
    "unexplained": "nothing that we can see caused it",
}
CODES = (*REMEDIES, *_OBSTACLES)
NOT_NAMED = "not named with --fix"


class Remedy(Struct):
    code: str
    path: str
    calls: list[str]
    how: str
    """What the fix does, or why there is none."""


def fixed(nodes: Sequence[JudgedCall], codes: Collection[str]) -> list[JudgedCall]:
    """A version of each call, in the same order. One that needs no change is returned as it is."""
    codes = REMEDIES.keys() & codes
    newest = needing_newest_marker(nodes, codes)
    kinship = Kinship(nodes)
    tools = all_tools(nodes, kinship.strangers) if "tools-changed" in codes else {}
    versions: dict[JudgedCall, JudgedCall] = {}
    for recorded in nodes:
        node, before = relinked(recorded, versions), recorded.parent
        troubled = bool(recorded.report.causes) or node is not recorded or before in newest
        if (troubled or recorded in tools) and not recorded.call.request.damaged:
            sections = own_pieces(recorded.prompt)
            if troubled and before and node.parent and _comparable(before, recorded):
                pair = Pair(before, recorded, continues=recorded.report.relation == "continues")
                # The diagnosis lists the edits of a conversation with no markers too, though they cost nothing yet.
                splice = Splice(pair, node.parent, codes, caches_all=before in newest or not before.prompt.markers)
                sections[1] = splice.system()
                if recorded not in kinship.strangers or tool_names(node.parent) == tool_names(recorded):
                    sections[0] = splice.tools()
                if kinship.may_restore_history(recorded, node.parent):
                    sections[2] = splice.history()
            if recorded in tools and not (recorded.held_from and recorded.call.dialect.inherits_head):
                sections[0] = tools[recorded]
            node = with_parents_settings(recorded, with_pieces(node, *sections), codes)
        versions[recorded] = node
    versions = kinship.with_foreign_words_crossed_out(versions, tools)
    return with_markers_fixed(nodes, list(versions.values()), codes, newest)


def remedies(
    diagnosed: DiagnosedLog, calls: Sequence[CallReport], codes: Collection[str]
) -> tuple[list[Remedy], list[Remedy]]:
    """The findings that these codes undo, and those that stay."""
    undone, left = list[Remedy](), list[Remedy]()
    for finding in findings_of(calls, diagnosed.reports) if codes else ():
        by_reason: dict[str | None, list[str]] = {}
        for name in finding.calls:
            reason = obstacle(diagnosed.node(name), finding.cause_in(diagnosed.reports[name]))
            by_reason.setdefault(reason or (None if finding.code in codes else NOT_NAMED), []).append(name)
        for reason, names in by_reason.items():
            remedy = Remedy(finding.code, finding.path, names, reason or REMEDIES[finding.code])
            (left if reason else undone).append(remedy)
    return undone, left


def obstacle(node: JudgedCall, cause: Cause) -> str | None:
    """Why no rewrite of the requests undoes this cause, or None if one does."""
    parent = node.parent
    if cause.code not in REMEDIES:
        return _OBSTACLES.get(cause.code, "no rewrite is known for it")
    if cause.code == "thinking-dropped" and cause.place == "server":
        return "the provider drops this reasoning itself"
    if cause.place in ("images", "citations"):
        return "the attachment has to enter the conversation some time"
    if cause.place == "form":
        return "only a gateway would tell the two forms apart"
    if cause.code in ("below-minimum", "no-breakpoint") and (
        prompt_tokens(node) < node.rules.minimum_tokens or not node.breakpoints
    ):
        return "the whole prompt is too short to cache"
    if parent and cause.code == "model-changed" and parent.model == node.model:
        return "the server chose the other model"
    if parent and cause.code in (*EDIT_CODES, "cache-identity"):
        if cause.code == "tools-changed" and node.prompt.is_opening and not node.held_from:
            return "the two calls may be of different conversations"
        if not _comparable(parent, node):
            return "the two requests are in different formats, or one is damaged"
        on_server = parent.held_from or node.held_from
        if on_server and cause.code.startswith(("history", "thinking")):
            return "the server holds this history"
    return None


def _comparable(parent: JudgedCall, node: JudgedCall) -> bool:
    old, new = parent.call, node.call
    same_format = (
        old.dialect is new.dialect and len({each.dialect.root(each.request.outline()) for each in (old, new)}) == 1
    )
    return (
        same_format
        and not (old.request.damaged or new.request.damaged)
        and parent.prompt.partial == node.prompt.partial
        and not Pair(parent, node).is_opaque
    )
