"""Undoes what lies outside the prompt: another model, setting or cache, and a start that came too early."""

from urllib.parse import quote

from msgspec.structs import replace

from replay.analysis.cache.entries import placed_anew
from replay.analysis.diffing.settings import changed_model, setting_changes
from replay.analysis.stages import JudgedCall
from replay.causes.cache_identity import CACHE_IDENTITY, UPSTREAM, changed_scope
from replay.causes.concurrent import CONCURRENT
from replay.causes.model_changed import MODEL_CHANGED
from replay.causes.setting_changed import SETTING_CHANGED, OtherValue
from replay.model.settings import Setting
from replay.providers.compatible import pinning_fields
from replay.rerun.fixes.drafts import Draft, Kinds, started_at

_MAX_SCOPES = 8


def with_parents_settings(recorded: JudgedCall, version: JudgedCall, kinds: Kinds) -> JudgedCall:
    """`version` is the recorded call as mended so far, and its parent is mended already."""
    before, parent, causes = recorded.parent, version.parent, recorded.judgement.causes
    if before is None or parent is None or parent.call.dialect is not version.call.dialect:
        return version
    blamed = {cause.kind for cause in causes if cause.kind in kinds}
    # A call that was like its parent has to follow it to wherever the parent was moved.
    follows = recorded.continues and parent is not before
    if (MODEL_CHANGED in blamed or (follows and before.model == recorded.model)) and parent.model != version.model:
        version = _with_model(version, parent)
    if recorded.continues:
        own = [change.setting for change in setting_changes(before, recorded)]
        named = [cause.facts.setting for cause in causes if isinstance(cause.facts, OtherValue) and blamed]
        for setting in (change.setting for change in setting_changes(parent, version)):
            is_hidden = setting.documented and bool(causes or follows)
            if setting not in own or (SETTING_CHANGED in kinds and (setting in named or is_hidden)):
                version = _with_setting(version, parent, setting)
    was_moved = follows and CACHE_IDENTITY in kinds and (changed_model(parent, before) or changed_scope(parent, before))
    if CACHE_IDENTITY in blamed or was_moved:
        version = _in_cache_of(version, parent)
    if CONCURRENT in blamed or parent.call.started != before.call.started:
        version = _after(version, parent)
    return version


def _with_model(version: JudgedCall, parent: JudgedCall) -> JudgedCall:
    draft = Draft(version)
    for key in draft.fields.keys() & draft.dialect.model_fields:
        draft.fields[key] = parent.model
    for spelling in (str, lambda name: quote(name, safe="")):
        if version.model and spelling(version.model) in draft.url:
            draft.url = draft.url.replace(spelling(version.model), spelling(parent.model))
            break
    reply = replace(version.reply, model=parent.reply.model)
    return placed_anew(replace(draft.finished(), rules=parent.rules, breakpoints=parent.breakpoints, reply=reply))


def _with_setting(version: JudgedCall, parent: JudgedCall, setting: Setting) -> JudgedCall:
    draft = Draft(version)
    if setting.is_header:
        draft.headers.pop(setting.name, None)
        draft.headers |= {name: value for name, value in parent.call.envelope.headers.items() if name == setting.name}
    else:
        path = next((name for name in draft.dialect.indivisible_fields if name == setting.path[0]), setting.name)
        draft.set(path, parent.call.request.get(draft.root + path))
    return draft.finished()


def _in_cache_of(version: JudgedCall, parent: JudgedCall) -> JudgedCall:
    """The call, sent to the server and the account that its parent used."""
    for _ in range(_MAX_SCOPES):  # Only the first difference is named each time.
        if (scope := changed_scope(parent, version)) is None:
            break
        draft = Draft(version)
        if scope.is_field:
            draft.set(scope.name, scope.before)
        elif scope.name != UPSTREAM:
            settings = {setting.name for setting in draft.dialect.settings}
            own = {name: value for name, value in draft.headers.items() if name in settings}
            others = {name: value for name, value in parent.call.envelope.headers.items() if name not in settings}
            draft.url, draft.headers = parent.call.envelope.url, others | own
        else:
            for path, value in pinning_fields(version.host, parent.reply.upstream).items():
                draft.set(path, value)
        moved = draft.finished()
        call = replace(moved.call, outcome=replace(moved.call.outcome, headers=parent.call.outcome.headers))
        version = replace(moved, call=call, reply=replace(moved.reply, upstream=parent.reply.upstream))
    return version


def _after(version: JudgedCall, parent: JudgedCall) -> JudgedCall:
    """The call, held back until its parent's reply has begun."""
    outcome, started = parent.call.outcome, parent.call.started
    if started is None or version.call.started is None:
        return version
    ready = started + (outcome.first_byte_ms or outcome.duration_ms or 1000) / 1000 + 0.001
    return started_at(version, ready) if version.call.started < ready else version
