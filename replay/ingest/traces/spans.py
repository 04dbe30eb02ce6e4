"""A span, whichever file it came from, and the names that it gives to the calls below it."""

import binascii
from functools import lru_cache

from msgspec import Struct

from replay.ingest.traces.name_keys import FIELDS, RANKS
from replay.model.call import Frame
from replay.model.jsontext import Json, JsonObject, as_dict, as_text, parse_or_none


class Span(Struct, kw_only=True):
    trace: str
    id: str
    parent: str = ""
    name: str = ""
    scope: str = ""
    """The library that wrote it, by its name in OpenTelemetry."""
    attributes: JsonObject
    resource: JsonObject = {}
    started: float | None = None
    ended: float | None = None
    error: str = ""
    has_dropped: bool = False
    """Its writer reached a limit on attributes or events, and left some out."""
    is_rewritten: bool = False
    """A server has stored its values and written them out again, perhaps with their keys in another order."""

    def first(self, *keys: str) -> Json:
        """The first of these attributes that has a value."""
        return next(filter(None, map(self.attributes.get, keys)), None)

    def label(self, *keys: str) -> str:
        return label(self.first(*keys))

    def object(self, *keys: str) -> JsonObject:
        return as_dict(decoded(self.first(*keys)))


class Names(Struct, frozen=True, gc=False):
    session: str = ""
    agent: str = ""
    release: str = ""
    conversation: str = ""
    """It names the session if nothing else does. Some libraries make one up for each run of an agent."""
    caller: Frame | None = None

    def __or__(self, outer: "Names") -> "Names":
        return Names(
            self.session or outer.session,
            self.agent or outer.agent,
            self.release or outer.release,
            self.conversation or outer.conversation,
            self.caller or outer.caller,
        )


NO_NAMES = Names()

KIND_KEYS = (
    *("openinference.span.kind", "langfuse.observation.type", "mlflow.spanType"),
    *("langsmith.span.kind", "traceloop.span.kind"),
)


def names_of(span: Span) -> Names:
    names = names_in(span.attributes)
    if "metadata" in span.attributes:
        names |= names_in(span.object("metadata"))
    if not names.agent and span.label(*KIND_KEYS).lower() == "agent":
        names |= Names(agent=span.label("traceloop.entity.name") or span.name)
    if file := span.attributes.get("code.file.path") or span.attributes.get("code.filepath"):
        names |= Names(caller=_own_frame(span, label(file)))
    return names


def _own_frame(span: Span, file: str) -> Frame | None:
    """Some libraries give the place in their own code."""
    line = span.label("code.line.number", "code.lineno")
    if not (file and line.isdecimal() and len(line) < 10) or "-packages" in file or "node_modules" in file:
        return None
    return Frame(file, int(line), span.label("code.function.name", "code.function"))


def names_in(attributes: JsonObject) -> Names:
    keys = sorted(FIELDS.keys() & attributes.keys(), key=RANKS.__getitem__, reverse=True)
    # Logfire scrubs what has "session" in its name.
    found = {FIELDS[key]: name for key in keys if (name := label(attributes[key])) and not name.startswith("[Scrubbed")}
    return Names(**found, caller=None) if found else NO_NAMES


def decoded(value: Json) -> Json:
    """A value that may have been written as JSON text, even more than once."""
    while type(value) is str and value.lstrip()[:1] in ("{", "[", '"') and (inner := parse_or_none(value)) is not None:
        value = inner
    return value


def label(value: Json) -> str:
    """A name or an id, which some writers quote as JSON."""
    if type(value) is str and value.startswith('"'):
        value = decoded(value)
    return str(value) if type(value) is int else as_text(value).strip()


@lru_cache(maxsize=256)
def hex_id(text: str) -> str:
    """Protobuf's own JSON has ids in base64, where OTLP has hex. Either kind of id then ends in padding."""
    if text.endswith("="):
        try:
            text = binascii.a2b_base64(text.replace("-", "+").replace("_", "/")).hex()
        except ValueError:
            return text
    return text.lower() if text.strip("0") else ""
