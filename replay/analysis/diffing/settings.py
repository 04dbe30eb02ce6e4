"""How two calls differ outside their prompts: in the model, or in a setting that is part of the cache key."""

import re
from functools import cache, lru_cache

from msgspec import Struct

from replay.analysis.stages import ParsedCall
from replay.model import placeholders
from replay.model.dialect import Dialect
from replay.model.jsontext import Json, as_list, dumps
from replay.model.settings import Setting


class SettingChange(Struct, frozen=True):
    setting: Setting
    before: Json
    after: Json


def setting_changes(old: ParsedCall, new: ParsedCall) -> list[SettingChange]:
    dialect, request = new.call.dialect, new.call.request
    if old.call.dialect is not dialect:
        return []
    settings = dialect.settings
    if old.rules is new.rules and old.call.envelope.headers == new.call.envelope.headers:
        if old.call.request.frame == request.frame and request.holes.keys() <= _prompt_paths(dialect):
            return []
        before, after = old.call.request.outline(), request.outline()
        if not (dialect.root(before) or dialect.root(after)):  # Most settings are in neither request.
            settings = _settings_in(dialect, *before, *after)
    found = (SettingChange(setting, _value(old, setting), _value(new, setting)) for setting in settings)
    return [change for change in found if _differs(change.before, change.after)]


@cache
def _prompt_paths(dialect: Dialect) -> set[str]:
    return {path for path, _, _ in dialect.layout}


@lru_cache(maxsize=64)
def _settings_in(dialect: Dialect, *fields: str) -> tuple[Setting, ...]:
    return tuple(setting for setting in dialect.settings if setting.path[0] in fields)


def first_spoiled_block(old: ParsedCall, new: ParsedCall) -> int | None:
    """Where the old prompt stops being readable, if a setting changed whose effect the provider documents."""
    spoiled = [change.setting.spoils for change in setting_changes(old, new) if change.setting.documented]
    return min(map(old.prompt.section_start, spoiled)) if spoiled else None


def changed_model(old: ParsedCall, new: ParsedCall) -> tuple[str, str] | None:
    """The two models, if they differ. An alias and its dated name are one model."""
    if placeholders.may_be_equal((old.model, old.reply.model), (new.model, new.reply.model)):
        return None
    asked, served = (old.model, new.model), (old.reply.model, new.reply.model)
    both_dated = all(_undated(model) != model.rpartition("/")[2] for model in served)
    alias_moved_on = both_dated and old.model == new.model
    if all(served) and (alias_moved_on or _undated(served[0]) != _undated(served[1])):
        return served if old.model == new.model else asked
    is_alias = _undated(old.model) == _undated(new.model) and (not all(served) or served[0] == served[1])
    return None if old.model == new.model or is_alias else asked


def _undated(model: str) -> str:
    return re.sub(r"[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest|0)$", "", model.rpartition("/")[2])


def _value(parsed: ParsedCall, setting: Setting) -> Json:
    call = parsed.call
    if setting.is_header:
        header = call.envelope.headers.get(setting.name)
        return header and ",".join(sorted(word.strip() for word in header.split(",")))
    value = call.request.get(call.dialect.root(call.request.outline()) + setting.name)
    if setting.is_unordered:
        return sorted(map(str, as_list(value))) or None
    if value is None and setting.models_default:
        return setting.models_default(parsed.rules)
    return setting.default if value is None or value == {} else value


def _differs(before: Json, after: Json) -> bool:
    if before != after:
        return not placeholders.may_be_equal(before, after)
    return type(before) is dict and _schema_text(before) != _schema_text(after)


def _schema_text(value: Json) -> list[bytes]:
    """A JSON Schema in a setting reaches the model as text, so the order of its keys counts."""
    return re.findall(rb'"(?:properties|schema)":.*', dumps(value))
