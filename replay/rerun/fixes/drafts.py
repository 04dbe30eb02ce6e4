"""A request that is being rewritten. Its prompt stays in pieces, so a repeated history is never parsed again."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from itertools import zip_longest

from msgspec.structs import replace

from replay.analysis.cache.entries import placed_anew
from replay.analysis.cause import CauseKind
from replay.analysis.parsing import host_of
from replay.analysis.stages import JudgedCall
from replay.errors import ReplayError
from replay.ingest.traces.writers import OUR_HOOK
from replay.model.body import HOLE, Body, Items
from replay.model.call import Call
from replay.model.dialect import WritableDialect
from replay.model.jsontext import Json, JsonObject, as_dict, dig, dumps, loads
from replay.model.prompt import Prompt
from replay.model.settings import Section
from replay.providers.traced import Traced

Pieces = dict[str, list[bytes]]
"""The JSON of some of a prompt's items, by the path of the list that holds them."""

Kinds = Collection[CauseKind]
"""The causes that are to be undone."""

_PLACE = "\0draft:"  # Stands in `fields` where a list of pieces belongs.


def is_writable(call: Call) -> bool:
    return isinstance(call.dialect, WritableDialect)


def only_traced(call: Call) -> str:
    """Why a trace's call cannot be written, and what to do about that. Empty for any other call."""
    is_traced = isinstance(call.dialect, Traced)
    return f"the trace holds its library's own form of the messages, and no request; {OUR_HOOK}" if is_traced else ""


def writable_dialect(call: Call) -> WritableDialect:
    if not isinstance(call.dialect, WritableDialect):
        if reason := only_traced(call):
            raise ReplayError(reason)
        raise ReplayError(f"replay can read requests in the {call.dialect.name} format, but not write them")
    return call.dialect


class Draft:
    """Edit `fields`, `pieces`, `url` and `headers`, then take the call from `finished`."""

    def __init__(self, original: JudgedCall) -> None:
        body = original.call.request
        self.original = original
        self.dialect = writable_dialect(original.call)
        self.root = self.dialect.root(body.outline())
        self.url = original.call.envelope.url
        self.headers = dict(original.call.envelope.headers)
        self.pieces = pieces_of(original.prompt)
        self.fields = deepcopy(body.outline())
        for path in body.holes.keys() - self.pieces.keys():
            put(self.fields, path, body.get(path))
        for path in self.pieces:
            put(self.fields, path, _PLACE)

    def paths(self, section: Section) -> list[str]:
        return [self.root + path for path, own, _ in self.dialect.layout if own == section]

    def get(self, path: str) -> Json:
        return dig(self.fields, self.root + path)

    def set(self, path: str, value: Json) -> None:
        """None removes the field."""
        put(self.fields, self.root + path, deepcopy(value))

    def body(self) -> Body:
        fields, holes = deepcopy(self.fields), {}
        for path, section in ((self.root + path, section) for path, section, _ in self.dialect.layout):
            if pieces := self.pieces.get(path):
                is_object = section == "system" and self.dialect.system_is_object
                lone = len(pieces) == 1 and (is_object or pieces[0].startswith(b'"'))
                if not lone and pieces[0].startswith(b'"'):
                    pieces = [dumps(self.text_item(path, loads(pieces[0]))), *pieces[1:]]
                put(fields, path, _PLACE + path if lone else [_PLACE + path])
                holes[path] = Items([], 0, pieces)
            elif dig(fields, path) == _PLACE:
                put(fields, path, None)
        frame = dumps(fields)
        holes = dict(sorted(holes.items(), key=lambda hole: frame.index(dumps(_PLACE + hole[0]))))
        for path in holes:
            frame = frame.replace(dumps(_PLACE + path), HOLE, 1)
        return Body(frame, holes, damaged=self.original.call.request.damaged)

    def text_item(self, path: str, text: str) -> JsonObject:
        """What a bare string at this path is short for."""
        return self.dialect.text_item(text, "messages" if path in self.paths("messages") else "system")

    def finished(self) -> JudgedCall:
        """The call with this request. Its reply and its judgement stay the recorded ones."""
        body, call = self.body(), self.original.call
        version = replace(
            self.original,
            call=replace(call, request=body, envelope=replace(call.envelope, url=self.url, headers=self.headers)),
            model=self.dialect.model(body.outline(), self.url),
            host=host_of(self.url),
            options=self.dialect.cache_options(body),
        )
        return placed_anew(version)


def relinked(judged: JudgedCall, versions: dict[JudgedCall, JudgedCall]) -> JudgedCall:
    """The call, linked to the rewritten version of its parent. `versions` has those by their originals."""
    parent, held_from = (each and versions.get(each, each) for each in (judged.parent, judged.held_from))
    if parent is judged.parent and held_from is judged.held_from:
        return judged
    link = replace(judged.link, parent=parent) if judged.link and parent else None
    return placed_anew(replace(judged, link=link, held_from=held_from))


def started_at(judged: JudgedCall, started: float | None) -> JudgedCall:
    return replace(judged, call=replace(judged.call, started=started))


def pieces_of(prompt: Prompt, start: int = 0, stop: int | None = None) -> Pieces:
    """The pieces behind these parts of a prompt, without those that the server holds."""
    stop = len(prompt.parts) if stop is None else stop
    found, outline = {}, prompt.body.outline()
    for span, following in zip_longest(prompt.spans, prompt.spans[1:]):
        low, high = max(start, span.first_part), min(stop, following.first_part if following else stop)
        if low < high and not span.held:
            pieces = prompt.body.pieces(span.path, dig(outline, span.path))
            found[span.path] = pieces[low - span.first_part : high - span.first_part]
    return found


def place_of(prompt: Prompt, part: int) -> tuple[str, int] | None:
    """The list and the index of a part's piece. None if the server holds it."""
    span = prompt.span_of(part)
    return None if span.held else (span.path, part - span.first_part)


def joined(sections: Iterable[Pieces]) -> Pieces:
    whole: Pieces = {}
    for section in sections:
        for path, pieces in section.items():
            whole.setdefault(path, []).extend(pieces)
    return whole


def put(fields: JsonObject, path: str, value: Json) -> None:
    """Set a dotted path. None removes it, and any object that this leaves empty."""
    key, _, rest = path.partition(".")
    if rest:
        if value is None and dig(fields, path) is None:
            return
        inner = as_dict(fields.get(key))
        put(inner, rest, value)
        value = inner or None
    if value is None:
        fields.pop(key, None)
    else:
        fields[key] = value


def reply_pieces(call: Call, dialect: WritableDialect) -> list[bytes]:
    """A call's reply, as the next request carries it."""
    items = dialect.reply_items(call.in_own_format(call.reply.outline())) if call.reply else []
    return [dumps(item) for item in items if item]
