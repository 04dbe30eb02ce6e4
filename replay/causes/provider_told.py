"""The provider names the part that changed, and we found no cause there. Its word leads."""

from collections.abc import Iterator
from itertools import zip_longest

from replay.analysis.cause import Category, DetectedCause, Facts, Quoting, Words
from replay.analysis.detection import LAPSED, PROVIDER_TOLD, Lapse, Step
from replay.analysis.diffing.readable import readable
from replay.analysis.diffing.texts import excerpt_of
from replay.analysis.pair import Pair
from replay.analysis.stages import ParsedCall
from replay.causes._lapses import how_to_record, told_cause
from replay.causes.agent_events import events_in
from replay.causes.cache_identity import CACHE_IDENTITY
from replay.causes.history_edited import HISTORY_EDITED
from replay.causes.model_changed import MODEL_CHANGED
from replay.causes.server_edit import SERVER_EDIT
from replay.causes.setting_changed import SETTING_CHANGED
from replay.causes.system_changed import SYSTEM_CHANGED
from replay.causes.tools_changed import TOOLS_CHANGED
from replay.model.blocks import MARKER_KEYS
from replay.model.jsontext import Json, as_text, dig, dumps, parse_or_none
from replay.model.location import JsonPath, Location, dotted
from replay.model.settings import Section
from replay.wording import brief, listed

_COMPARED_WITH = ("diagnostics.previous_message_id", "prompt_cache_options.comparison_response_id")


class ProviderNamesPart(Facts, frozen=True, kw_only=True):
    obstacle = "only the provider saw what it calls a change"
    reason: str
    section: Section | None
    differs: bool
    """That part of the two requests differs, if in a way that should be harmless."""
    tools: tuple[str, ...] = ()
    """Those that only one of them has."""
    to_record: str = ""
    """Set if the log lacks the requests."""

    @property
    def category(self) -> Category:
        return "unknown" if self.to_record else self.kind.category

    def words(self, quote: Quoting) -> Words:
        told = f"the provider says {brief(quote.label(self.reason))}"
        if self.to_record:
            return Words(f"{told}, and the log does not show how", f"to see the change next time, {self.to_record}")
        if not self.differs:
            fix = "look for a gateway or an SDK layer that changes the request after it is logged"
            return Words(f"{told}, although the log shows no such change", fix)
        if names := [brief(quote.name(name)) for name in self.tools]:
            summary = f"{told}, and only one of the two requests has {listed(names, 3)}"
            return Words(summary, "send the same tools on every turn, the deferred ones too")
        return Words(f"{told}, and that part differs in a way that should be harmless", "send it exactly as before")

    def texts(self, pair: Pair) -> tuple[str, str] | None:
        found = _first_difference(pair, self.section)
        return found and found[1]


class NamesTools(ProviderNamesPart, frozen=True):
    kind = TOOLS_CHANGED


class NamesSystem(ProviderNamesPart, frozen=True):
    kind = SYSTEM_CHANGED


class NamesHistory(ProviderNamesPart, frozen=True):
    kind = HISTORY_EDITED


class NamesModel(ProviderNamesPart, frozen=True):
    kind = MODEL_CHANGED


class NamesKey(ProviderNamesPart, frozen=True):
    kind = CACHE_IDENTITY


class NamesServerEdit(ProviderNamesPart, frozen=True):
    kind = SERVER_EDIT


class NamesSetting(ProviderNamesPart, frozen=True):
    kind = SETTING_CHANGED


# A reason belongs to the first of these whose kind lists it.
_PARTS: dict[type[ProviderNamesPart], Section | None] = {
    NamesTools: "tools",
    NamesHistory: "messages",
    NamesSystem: "system",
    **dict.fromkeys((NamesModel, NamesKey, NamesServerEdit, NamesSetting)),
}


@PROVIDER_TOLD.detector()
def provider_names_part(step: Step) -> Iterator[DetectedCause]:
    pair, reason = step.pair, step.child.reply.miss_reason
    named = _part_named_by(reason)
    compared = next(filter(None, map(step.child.call.request.get, _COMPARED_WITH)), None)
    if named is None or (compared and step.parent.reply.id and compared != step.parent.reply.id):
        return
    section = _PARTS[named]
    path, texts = _first_difference(pair, section) or ((), None)
    before, after = ([_tool_name(item) for _, item in _items(each, "tools")] for each in (pair.parent, pair.child))
    tools = [name for name in (*before, *after) if section == "tools" and (name in before) != (name in after)]
    yield DetectedCause(
        named(reason=reason, section=section, differs=texts is not None, tools=tuple(tools)),
        Location(path),
        evidence="confirmed" if texts else "suspected",
        excerpt=excerpt_of(*texts) if texts and not tools else None,
        group=("provider",),
    )


@LAPSED.detector(order=30)
def provider_names_unseen_part(lapse: Lapse) -> Iterator[DetectedCause]:
    """An event that fits the provider's reason says more than the reason does."""
    reason = lapse.child.reply.miss_reason
    named = _part_named_by(reason)
    if named is None or (named is NamesModel and lapse.parent.model != lapse.child.model):
        return
    if event := next((each for each in events_in(lapse) if reason in each.kind.provider_reasons), None):
        yield told_cause(lapse, event, type(event).__name__, evidence="confirmed")
    else:
        facts = named(reason=reason, section=None, differs=False, to_record=how_to_record(lapse.told.writer))
        yield told_cause(lapse, facts, "provider", evidence="confirmed")


def _part_named_by(reason: str) -> type[ProviderNamesPart] | None:
    return next((each for each in _PARTS if reason in each.kind.provider_reasons), None)


def _first_difference(pair: Pair, section: Section | None) -> tuple[JsonPath, tuple[str, str]] | None:
    """In the requests as they were sent, with nothing but their markers taken out."""
    if (
        section is None
        or pair.other_keys
        or pair.child.held_from
        or pair.parent.call.dialect is not pair.child.call.dialect
    ):
        return None
    old, new = _items(pair.parent, section), _items(pair.child, section)
    for before, after in zip_longest(old, new[: len(old)] if section == "messages" else new):
        was, now = (each and _unmarked(each[1]) for each in (before, after))
        if dumps(was) != dumps(now):
            return (after or before)[0], (readable(was) if before else "", readable(now) if after else "")
    return None


def _items(parsed: ParsedCall, section: Section) -> list[tuple[JsonPath, Json]]:
    body, dialect = parsed.call.request, parsed.call.dialect
    paths = [dialect.root(body.outline()) + path for path, own, _ in dialect.layout if own == section]
    return [
        ((*dotted(path), index) if type(dig(body.outline(), path)) is list else dotted(path), parse_or_none(piece))
        for path in paths
        for index, piece in enumerate(body.pieces(path, dig(body.outline(), path)))
    ]


def _unmarked(item: Json) -> Json:
    if type(item) is dict:
        return {
            key: _unmarked(value) if key == "content" else value
            for key, value in item.items()
            if key not in MARKER_KEYS
        }
    return [_unmarked(each) for each in item] if type(item) is list else item


def _tool_name(tool: Json) -> str:
    return as_text(dig(tool, "name") or dig(tool, "function.name") or dig(tool, "type"))
