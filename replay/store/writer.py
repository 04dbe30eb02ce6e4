"""Turns calls into the lines of one capture file."""

import re
from collections.abc import Sequence
from functools import lru_cache

import msgspec
from xxhash import xxh3_64_intdigest

from replay.masking.masker import Masker
from replay.model.blocks import MARKER_KEYS
from replay.model.call import Envelope, Origin, Outcome, Visible
from replay.model.jsontext import dumps, loads
from replay.providers.common.headers import known_secrets
from replay.store.layout import Layout, checksum
from replay.store.records import FORMAT, Derived, Header, Pieces, ReplyRecord, RequestRecord, pieces_checksum, without
from replay.store.splitter import Split, Splitter

_MARKER = rb'"(?:%b)":\s*\{[^{}]*\}' % "|".join(MARKER_KEYS).encode()
_MARKER_MEMBER = re.compile(_MARKER + rb"(,\s*)?")
_LONGEST_KEY = max(map(len, MARKER_KEYS))
_MARKED_REMEMBERED = 64


class LineWriter:
    """Each line refers to earlier ones, so if one does not reach the file, drop this and start another."""

    def __init__(self, session: str, origin: Origin, masker: Masker) -> None:
        self.size = 0
        self.is_whole = True
        """False after an error in mid-line, which leaves its memory ahead of its file."""
        self._masker = masker
        self._header = dumps(Header(FORMAT, session, origin)) + b"\n"
        self._splitter = Splitter()
        self._stored_hashes: list[int] = []
        self._unmarked: dict[int, Derived] = {}
        """How to derive each recent marked piece's twin without the marker, by the twin's hash."""

    def request(self, uid: str, started: float | None, envelope: Envelope, body: bytes, visible: Visible) -> bytes:
        self.is_whole = False
        split = self._splitter.split(body)
        envelope_number = self._splitter.number(dumps(envelope))
        new = self._new_pieces(known_secrets(envelope.headers), envelope_number)
        layout = self._with_checksum(split)
        return self._line(
            RequestRecord(id=uid, ts=started, envelope=envelope_number, body=layout, new=new, visible=visible)
        )

    def reply(self, uid: str, envelope: Envelope, outcome: Outcome, body: bytes | None) -> bytes:
        self.is_whole = False
        masker, known = self._masker, known_secrets(envelope.headers)
        layout = None if body is None else self._splitter.split(body, reply=True).layout
        outcome = msgspec.structs.replace(
            outcome,
            error=outcome.error and masker.text(outcome.error, known),
            headers=masker.headers(outcome.headers, known),
            reported=outcome.reported and outcome.reported.masked(lambda texts: masker.body(texts, known)),
        )
        return self._line(ReplyRecord(id=uid, outcome=outcome, body=layout, new=self._new_pieces(known)))

    def _new_pieces(self, known: Sequence[str], envelope_number: int | None = None) -> Pieces:
        """The pieces that the file does not hold yet, masked. `known` are the secrets in the call's headers."""
        first, pieces = self._splitter.take_new()
        for index, piece in enumerate(pieces):
            if first + index == envelope_number:
                pieces[index] = _masked_envelope(self._masker, piece)
            elif xxh3_64_intdigest(piece) not in self._unmarked:  # Else it was found harmless, with its marker on.
                pieces[index] = self._masker.body(piece, known)
        texts = [self._stored(first + index, piece) for index, piece in enumerate(pieces)]
        return Pieces(first, texts, pieces_checksum(first, pieces))

    def _stored(self, number: int, piece: bytes) -> str | Derived:
        digest = xxh3_64_intdigest(piece)
        self._stored_hashes.append(digest)
        if derived := self._unmarked.pop(digest, None):
            return derived
        # The marker moves on next turn, and this piece comes back without it.
        if cuts := _marker_cuts(piece):
            self._unmarked[xxh3_64_intdigest(without(piece, cuts))] = Derived(number, cuts)
            if len(self._unmarked) > _MARKED_REMEMBERED:
                del self._unmarked[next(iter(self._unmarked))]
        try:
            return piece.decode()
        except UnicodeDecodeError:
            return Derived(base64=piece)

    def _with_checksum(self, split: Split) -> Layout:
        hashes = self._stored_hashes
        holes = ((separator, [hashes[number] for number in numbers]) for separator, numbers in split.pieces)
        split.layout.checksum = checksum(hashes[split.layout.frame], holes)
        return split.layout

    def _line(self, record: RequestRecord | ReplyRecord) -> bytes:
        line = b"%b%b\n" % (b"" if self.size else self._header, dumps(record))
        self.size, self.is_whole = self.size + len(line), True
        return line


@lru_cache(maxsize=64)  # Each new session of a service starts with one of a few.
def _masked_envelope(masker: Masker, piece: bytes) -> bytes:
    envelope = msgspec.convert(loads(piece), Envelope)
    known = known_secrets(envelope.headers)
    url, headers = masker.text(masker.url(envelope.url), known), masker.headers(envelope.headers, known)
    return dumps(
        Envelope(url=url, headers=headers, agent=masker.text(envelope.agent), tenant=masker.text(envelope.tenant))
    )


def _marker_cuts(piece: bytes) -> list[tuple[int, int]]:
    """Each marker with the comma after it or, as an object's last member, before it."""
    cuts: list[tuple[int, int]] = []
    first = piece.find(b"cache_")  # In every marker's name, and far quicker to find than the whole pattern.
    for found in _MARKER_MEMBER.finditer(piece, max(first - _LONGEST_KEY, 0)) if first >= 0 else ():
        start = found.start() if found[1] else piece.rfind(b",", max(found.start() - 2, 0), found.start())
        if start >= (cuts[-1][1] if cuts else 0):
            cuts.append((start, found.end()))
    return cuts
