"""Causes in the request but outside its blocks: the model, parameters and headers."""

import re
from collections.abc import Iterator

from msgspec import Struct

from replay.analysis.causes.places import position, variant_of
from replay.analysis.diffing.texts import excerpt_of
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import Cause, Excerpt
from replay.model import placeholders
from replay.model.dialect import Setting
from replay.model.jsontext import Json, as_list, dumps
from replay.wording import brief


class SettingChange(Struct, frozen=True):
    setting: Setting
    before: Json
    after: Json

    @property
    def path(self) -> str:
        return self.setting.path.replace("header:", "headers.")


def setting_changes(old: JudgedCall, new: JudgedCall) -> list[SettingChange]:
    if old.call.dialect is not new.call.dialect:
        return []
    found = (
        SettingChange(setting, _value(old, setting), _value(new, setting)) for setting in new.call.dialect.settings
    )
    same_frame = old.call.request.frame is new.call.request.frame and old.call.envelope is new.call.envelope
    if same_frame and new.call.request.holes.keys() <= {path for path, _, _ in new.call.dialect.layout}:
        return []
    return [change for change in found if _differs(change)]


def setting_causes(pair: Pair, end: int) -> Iterator[Cause]:
    """Suspected where no provider documents the setting, or where the rules say that it spoils nothing owed."""
    changes = setting_changes(pair.parent, pair.child)
    switched = tuple(change.path.removesuffix("type") for change in changes if change.path.endswith(".type"))
    for change in changes:
        if change.path.startswith(switched) and not change.path.endswith(".type"):
            continue  # It came or went with its switch.
        start = pair.old.section_start(change.setting.spoils)
        yield Cause(
            "setting-changed",
            change.path,
            f"{change.path} changed, and {'it is' if change.setting.documented else 'it may be'} part of the cache key",
            f"send the same {change.path} on every turn of a conversation",
            excerpt=_value_excerpt(change.before, change.after),
            evidence="confirmed" if change.setting.documented and start < end else "suspected",
            position=position(pair.old, start if change.setting.documented and start < end else 0),
            place=change.path,
        )


def changed_model(old: JudgedCall, new: JudgedCall) -> tuple[str, str] | None:
    """The two models, if they differ. An alias and its dated name are one model."""
    if placeholders.may_be_equal((old.model, old.reply.model), (new.model, new.reply.model)):
        return None
    served = old.reply.model and new.reply.model
    both_dated = all(_undated(node.reply.model) != node.reply.model.rpartition("/")[2] for node in (old, new))
    moved_on = both_dated and old.model == new.model
    if served and (moved_on or _undated(old.reply.model) != _undated(new.reply.model)):
        return (old.model, new.model) if old.model != new.model else (old.reply.model, new.reply.model)
    if old.model == new.model or (
        _undated(old.model) == _undated(new.model) and (not served or old.reply.model == new.reply.model)
    ):
        return None
    return old.model, new.model


def model_cause(pair: Pair) -> Iterator[Cause]:
    if models := changed_model(pair.parent, pair.child):
        before, after = map(brief, models)
        rerouted = pair.parent.model == pair.child.model
        yield Cause(
            "model-changed",
            "model",
            f"the {'server answered with another model:' if rerouted else 'model changed from'} {before} to {after}",
            f"keep the conversation on {before}, or hand {after} a short brief in a conversation of its own",
            excerpt=Excerpt("", before, after, ""),
            variant=variant_of(sorted(models)),
        )
    elif (old := pair.parent.call.dialect.name) != (new := pair.child.call.dialect.name):
        summary = "the conversation moved to another API, which renders the prompt in its own way"
        fix = f"keep the conversation on the {old} API"
        yield Cause("setting-changed", "", summary, fix, excerpt=Excerpt("", old, new, ""), place="API")


def _undated(model: str) -> str:
    return re.sub(r"[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest|0)$", "", model.rpartition("/")[2])


def _value(node: JudgedCall, setting: Setting) -> Json:
    call = node.call
    if setting.path.startswith("header:"):
        header = call.envelope.headers.get(setting.path.removeprefix("header:"))
        return header and ",".join(sorted(word.strip() for word in header.split(",")))
    value = call.request.get(call.dialect.root(call.request.outline()) + setting.path)
    if setting.path.endswith("beta"):
        return sorted(map(str, as_list(value))) or None
    if value is None and setting.path == "output_config.effort":
        return node.rules.default_effort
    return setting.default if value is None or value == {} else value


def _differs(change: SettingChange) -> bool:
    # A schema is rendered, so the order of its keys counts.
    ordered = "format" in change.path.lower() or "schema" in change.path.lower()
    if change.before != change.after:
        return not placeholders.may_be_equal(change.before, change.after)
    return ordered and _schema_text(change.before) != _schema_text(change.after)


def _schema_text(value: Json) -> list[bytes]:
    return re.findall(rb'"(?:properties|schema)":.*', dumps(value))


def _value_excerpt(before: Json, after: Json) -> Excerpt:
    old, new = ("(not sent)" if value is None else dumps(value).decode() for value in (before, after))
    return Excerpt("", old, new, "") if max(len(old), len(new)) <= 60 else excerpt_of(old, new)
