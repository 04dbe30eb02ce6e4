"""Undoes what lies outside the prompt: another model, setting or cache, and a start that came too early."""

from collections.abc import Collection
from copy import copy
from urllib.parse import quote

from msgspec.structs import replace

from replay.analysis.causes.identity import identity_causes
from replay.analysis.causes.settings import changed_model, setting_changes
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.rerun.fixes.drafts import Draft

_MAX_IDENTITIES = 8


def with_parents_settings(recorded: JudgedCall, node: JudgedCall, codes: Collection[str]) -> JudgedCall:
    """`node` is the recorded call so far mended, and its parent is mended already."""
    before, parent = recorded.parent, node.parent
    if before is None or parent is None or parent.call.dialect is not node.call.dialect:
        return node
    blamed = {cause.code for cause in recorded.report.causes if cause.code in codes}
    continues = recorded.report.relation == "continues"
    # A call that was like its parent has to follow it to wherever the parent was moved.
    follows = continues and parent is not before
    if ("model-changed" in blamed or (follows and before.model == recorded.model)) and parent.model != node.model:
        node = _with_model(node, parent)
    if continues:
        own = {change.path for change in setting_changes(before, recorded)}
        named = {cause.path for cause in recorded.report.causes if cause.code == "setting-changed" and blamed}
        for change in setting_changes(parent, node):
            is_hidden = change.setting.documented and bool(recorded.report.causes or follows)
            if change.path not in own or ("setting-changed" in codes and (change.path in named or is_hidden)):
                node = _with_setting(node, parent, change.setting.path)
    if "cache-identity" in blamed or (follows and "cache-identity" in codes and not _same_cache(parent, before)):
        node = _in_cache_of(node, parent)
    if "concurrent" in blamed or parent.call.started != before.call.started:
        node = _after(node, parent)
    return node


def _with_model(node: JudgedCall, parent: JudgedCall) -> JudgedCall:
    draft = Draft(node)
    for key in draft.fields.keys() & {"model", "modelId"}:
        draft.fields[key] = parent.model
    for spelling in (str, lambda name: quote(name, safe="")):
        if node.model and spelling(node.model) in draft.url:
            draft.url = draft.url.replace(spelling(node.model), spelling(parent.model))
            break
    moved = draft.finished()
    moved.rules, moved.breakpoints = parent.rules, parent.breakpoints
    moved.reply = replace(node.reply, model=parent.reply.model)
    return moved


def _with_setting(node: JudgedCall, parent: JudgedCall, path: str) -> JudgedCall:
    draft = Draft(node)
    if path.startswith("header:"):
        name = path.removeprefix("header:")
        draft.headers.pop(name, None)
        draft.headers |= {key: value for key, value in parent.call.envelope.headers.items() if key == name}
    else:
        path = "thinking" if path.startswith("thinking.") else path  # Its fields are only valid together.
        draft.set(path, parent.call.request.get(draft.root + path))
    return draft.finished()


def _same_cache(first: JudgedCall, second: JudgedCall) -> bool:
    return not changed_model(first, second) and not any(identity_causes(Pair(first, second)))


def _in_cache_of(node: JudgedCall, parent: JudgedCall) -> JudgedCall:
    for _ in range(_MAX_IDENTITIES):  # Only the first difference is named each time.
        if (cause := next(identity_causes(Pair(parent, node)), None)) is None:
            break
        draft = Draft(node)
        if cause.path:
            draft.set(cause.path, parent.call.request.get(cause.path))
        elif cause.place == "upstream" and "openrouter" in node.host:
            draft.set("provider.order", [parent.reply.upstream])
            draft.set("provider.allow_fallbacks", False)
        elif cause.place != "upstream":
            settings = {setting.path.removeprefix("header:") for setting in draft.dialect.settings}
            own = {name: value for name, value in draft.headers.items() if name in settings}
            others = {name: value for name, value in parent.call.envelope.headers.items() if name not in settings}
            draft.url, draft.headers = parent.call.envelope.url, others | own
        node = draft.finished()
        node.reply = replace(node.reply, upstream=parent.reply.upstream)
        node.call = replace(node.call, outcome=replace(node.call.outcome, headers=parent.call.outcome.headers))
    return node


def _after(node: JudgedCall, parent: JudgedCall) -> JudgedCall:
    """The call, held back until its parent's reply has begun."""
    outcome, started = parent.call.outcome, parent.call.started
    if started is None or node.call.started is None:
        return node
    ready = started + (outcome.first_byte_ms or outcome.duration_ms or 1000) / 1000 + 0.001
    if node.call.started < ready:
        node = copy(node)
        node.call = replace(node.call, started=ready)
    return node
