"""Knows which pieces a file holds, and works out what a line must add to them."""

import re
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from replay.masking.masker import Masker
from replay.model.blocks import MARKER_KEYS
from replay.model.call import Envelope
from replay.model.jsontext import dumps, loads
from replay.providers.common.headers import known_secrets
from replay.store.bases import Bases
from replay.store.layout import Layout, Listing
from replay.store.patches import around, patched
from replay.store.records import Derived, Sender, Spares, Text
from replay.store.splitter import RecentLists, Splitter

_MARKER = rb'"(?:%b)":\s*\{[^{}]*\}' % "|".join(MARKER_KEYS).encode()
_MARKER_MEMBER = re.compile(_MARKER + rb"(,\s*)?")
_LONGEST_KEY = max(map(len, MARKER_KEYS))
_MOST_REMEMBERED = 8192
_HAS_SPARE, _ANY_CALL = 0, 1

_Value = TypeVar("_Value")


class Added(Struct, gc=False):
    layout: Layout
    sender: int
    first: int
    new: tuple[Text, ...]
    spare: Spares | None


class NewText:
    """Also writes spares: second copies, so that one damaged line does not take many calls with it.

    A piece gets its spare when a second session needs it. No call can be read without its frame and its sender, so
    those get theirs when any call needs them again, and so does a list.
    """

    def __init__(self, masker: Masker, before: "NewText | None") -> None:
        self.carried_bytes = 0
        """Of the text that the file before this one holds too."""
        self._masker = masker
        self._splitter = Splitter()
        self._bases = Bases()
        self._hashes = array("Q")  # Of the pieces that are stored whole.
        self._hashes_before: frozenset[int] = frozenset(before._hashes if before else ())
        self._users = array("q")  # By piece: a hash of the only session that needs it, or _HAS_SPARE.
        self._unmarked: OrderedDict[int, Derived] = OrderedDict()
        """How to derive each recent marked piece's twin without the marker, by the twin's hash."""
        self._lists_without_spare: OrderedDict[int, Listing] = OrderedDict()
        self._spare = Spares()

    @property
    def pieces(self) -> int:
        return len(self._users)

    def add(
        self, body: bytes, session: str, lists: RecentLists, known: Sequence[str], sender: Sender | None = None
    ) -> Added:
        """A request, or without a `sender` a reply. `known` are the secrets in the call's headers."""
        split = self._splitter.split(body, reply=sender is None, recent=lists)
        user = hash(session) | 2  # The bit keeps it apart from _HAS_SPARE and _ANY_CALL.
        layout, sent_by = split.layout, dumps(sender)
        sender_number = self._splitter.number(sent_by) if sender else -1
        first, pieces = self._splitter.take_new()
        self._users.extend([user] * len(pieces))
        vital = {layout.frame: split.frame, sender_number: sent_by} if sender else {layout.frame: split.frame}

        def masked(number: int, piece: bytes) -> bytes:
            if number == sender_number:
                return _masked_sender(self._masker, piece)
            is_harmless = xxh3_64_intdigest(piece) in self._unmarked  # It was found so with its marker on.
            return piece if is_harmless else self._masker.body(piece, known)

        new = tuple(
            self._first_copy(number, masked(number, piece), _ANY_CALL if number in vital else user)
            for number, piece in enumerate(pieces, first)
        )
        again = {number: piece for number, piece in vital.items() if number < first and self._needs_spare(number)}
        if shared := {number for number in self._named_in(layout) if self._needs_spare(number, user)}:
            again |= {number: bytes(piece) for number, piece in self._splitter.pieces(body, split) if number in shared}
        for number, piece in again.items():
            self._spare.pieces[number] = self._copy(number, masked(number, piece), _ANY_CALL)
        spare = self._spare if self._spare.pieces or self._spare.lists else None
        if spare:
            self._spare = Spares()
        return Added(layout, sender_number, first, new, spare)

    def _needs_spare(self, number: int, user: int = _ANY_CALL) -> bool:
        """Whether another user than its first now needs the piece. It then counts as having its spare."""
        if self._users[number] in (_HAS_SPARE, user):
            return False
        self._users[number] = _HAS_SPARE
        return True

    def _named_in(self, layout: Layout) -> Iterator[int]:
        """The pieces that it names one by one. The lists that it builds on get their spares on the way."""
        for entry in layout.holes.values():
            if isinstance(entry, tuple):
                yield from entry
                continue
            if isinstance(entry, Listing):
                yield from (item for item in entry.items if isinstance(item, int))
                del entry.base[1:]  # A spare is exact, where the base's base is only a guess.
                if entry.number:
                    _remember(self._lists_without_spare, entry.number, entry)
            for base in entry.base if isinstance(entry, Listing) else (entry,):
                if listing := self._lists_without_spare.pop(base, None):
                    self._spare.lists.append(listing)

    def _first_copy(self, number: int, piece: bytes, user: int) -> Text:
        if twin := self._unmarked.pop(digest := xxh3_64_intdigest(piece), None):
            return twin
        # The marker moves on next turn, and this piece comes back without it.
        if cuts := _marker_cuts(piece):
            rest = around(cuts, len(piece))
            _remember(self._unmarked, xxh3_64_intdigest(patched(piece, rest)), Derived(number, rest))
        if isinstance(text := self._copy(number, piece, user), str):
            self._bases.keep(number, piece)
            self._hashes.append(digest)
        return text

    def _copy(self, number: int, piece: bytes, user: int) -> Text:
        try:
            text = piece.decode()
        except UnicodeDecodeError:
            return Derived(base64=piece)
        if (patch := self._bases.patch(number, piece)) is None:
            if self._hashes_before and xxh3_64_intdigest(piece) in self._hashes_before:
                self.carried_bytes += len(piece)
            return text
        base, parts = patch
        if self._needs_spare(base.number, user):
            self._spare.pieces[base.number] = base.text.decode()
        return Derived(base.number, parts)


def _remember(recent: OrderedDict[int, _Value], key: int, value: _Value) -> None:
    recent[key] = value
    if len(recent) > _MOST_REMEMBERED:
        recent.popitem(last=False)


@lru_cache(maxsize=64)
def _masked_sender(masker: Masker, piece: bytes) -> bytes:
    sender = msgspec.convert(loads(piece), Sender)
    envelope = sender.envelope
    known = known_secrets(envelope.headers)
    url, headers = masker.text(masker.url(envelope.url), known), masker.headers(envelope.headers, known)
    masked = Envelope(url=url, headers=headers, agent=masker.text(envelope.agent), tenant=masker.text(envelope.tenant))
    return dumps(Sender(masked, replace(sender.origin, stack=sender.origin.stack.masked(masker.text))))


def _marker_cuts(piece: bytes) -> list[tuple[int, int]]:
    """Each marker with the comma after it or, as an object's last member, before it."""
    cuts: list[tuple[int, int]] = []
    first = piece.find(b"cache_")  # In every marker's name, and far quicker to find than the whole pattern.
    for found in _MARKER_MEMBER.finditer(piece, max(first - _LONGEST_KEY, 0)) if first >= 0 else ():
        start = found.start() if found[1] else piece.rfind(b",", max(found.start() - 2, 0), found.start())
        if start >= (cuts[-1][1] if cuts else 0):
            cuts.append((start, found.end()))
    return cuts
