"""Cuts request bodies into pieces, and recognises the pieces that it has seen by their hashes alone.

In `{"model": "m", "messages": [A, B]}`, A and B are pieces, and so is the frame: the rest, with a hole for the list.
Only new text is parsed. If the next body has `[A, B, C]`, hashing the bytes where `A, B` should be finds them.
"""

import json
import re
from array import array
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from replay.model.body import HOLE
from replay.providers.registry import DIALECTS
from replay.store.layout import Entry, Layout, Listing

_PATHS = [path.split(".") for dialect in DIALECTS for path, _, _ in dialect.layout]
_LIST_KEYS = frozenset(path[-1] for path in _PATHS)
_WRAPPER_KEYS = {path[0] for path in _PATHS if path[1:]} | {dialect.wrapper for dialect in DIALECTS if dialect.wrapper}
_ECHOED_KEYS = frozenset({"instructions", "tools"})  # A Responses reply repeats these from its request.
_LONG_VALUE = 512
_LISTS_REMEMBERED = 32
_SHORT_LIST = 16
_OPENING_BYTES, _OPENINGS_REMEMBERED, _PER_OPENING = 128, 1024, 8

_SHORT_MEMBERS = r'(?: ?"\w++": ?(?:"[ !#-\[\]-\xff]{0,200}+"|0|[1-9][0-9]{0,20}+|true|false|null),(?= ?"))*+'
_MEMBER = re.compile(_SHORT_MEMBERS + r'[ \t\r\n]*"([^"\\]*+(?:\\.[^"\\]*+)*+)"[ \t\r\n]*:[ \t\r\n]*').match
_AFTER = re.compile(r"[ \t\r\n]*([,\]}])[ \t\r\n]*").match
_SPACE = re.compile(r"[ \t\r\n]*").match
_STEADY_SIZE = attrgetter("steady_size")
_scan = json.JSONDecoder().raw_decode


class _RecentList(Struct, gc=False):
    """A list of an earlier body. Its first `steady` pieces were not new then, so they are likely to come again."""

    number: int
    base: list[int]
    pieces: list[int]
    separator: str
    steady: int
    steady_size: int
    steady_hash: int


RecentLists = dict[str, list[_RecentList]]
"""By path, the latest first."""


class _Hole(Struct, gc=False):
    """A list, or one long value, in the body being split. Positions are byte offsets."""

    path: str
    start: int
    end: int
    pieces: list[int]
    separator: str
    matched: _RecentList | None
    """The recent list whose steady pieces it starts with."""
    steady: int
    steady_end: int


class Split(Struct, gc=False):
    layout: Layout
    frame: bytes
    holes: dict[str, _Hole]
    end: int


def may_echo_request(reply: bytes) -> bool:
    """Only then is a reply worth splitting."""
    return b'"instructions"' in reply


class Splitter:
    def __init__(self, *, numbers_every_list: bool = False) -> None:
        """A short list is spelled out each time, which is quick and needs no other list. A bundle numbers them all."""
        self._longest_spelled = 0 if numbers_every_list else _SHORT_LIST
        self._numbers: dict[int, int] = {}  # By a piece's hash. The next three are by its number.
        self._hashes = array("Q")
        self._sizes = array("Q")
        self._follows: dict[int, int] = {}  # The piece that came next last time, which is the first guess.
        self._own_recent: RecentLists = {}
        self._recent = self._own_recent
        self._by_opening: dict[str, list[_RecentList]] = {}  # Long text that came again, such as a head.
        self._lists_made = 0
        self._new: list[bytes] = []
        self._text = ""
        self._view = memoryview(b"")

    def take_new(self) -> tuple[int, list[bytes]]:
        """The pieces first met since the last time, and the number of the first."""
        new, self._new = self._new, []
        return len(self._hashes) - len(new), new

    def number(self, piece: bytes | memoryview) -> int:
        digest = xxh3_64_intdigest(piece)
        number = self._numbers.setdefault(digest, len(self._hashes))
        if number == len(self._hashes):
            self._hashes.append(digest)
            self._sizes.append(len(piece))
            self._new.append(bytes(piece))
        return number

    def pieces(self, data: bytes, split: Split) -> Iterator[tuple[int, memoryview]]:
        """Those in the holes of a body that was split, with their numbers."""
        view = memoryview(data)
        for hole in split.holes.values():
            at = hole.start
            for number in hole.pieces:
                yield number, view[at : at + self._sizes[number]]
                at += self._sizes[number] + len(hole.separator)

    def split(self, data: bytes, *, reply: bool = False, recent: RecentLists | None = None) -> Split:
        """Any bytes at all: what is not a JSON object stays in one piece.

        With `recent`, its lists are described only by those of other bodies that were split with the same.
        """
        self._recent = self._own_recent if recent is None else recent
        if (not reply or may_echo_request(data)) and HOLE not in data:
            try:
                return self.split_object(data, 0, reply=reply, to_end=True)
            except (ValueError, RecursionError):
                pass
        return Split(Layout(self.number(data)), data, {}, len(data))

    def split_object(self, data: bytes, start: int, *, reply: bool = False, to_end: bool = False) -> Split:
        """Split the JSON object at `start`. Raises ValueError or RecursionError if there is none."""
        # In Latin-1 a character is a byte, so the standard library's scanner gives byte offsets.
        self._text, self._view = data.decode("latin-1"), memoryview(data)
        try:
            found: dict[str, _Hole] = {}
            end = self._walk(self._skip_space(start), "", found, reply)
            end = len(data) if to_end else end
            gaps, holes = [], {}
            for path, hole in found.items():
                gaps.append(data[start : hole.start])
                holes[path], start = self._remember(hole), hole.end
            frame = HOLE.join([*gaps, data[start:end]])
            return Split(Layout(self.number(frame), holes), frame, found, end)
        finally:
            self._text, self._view = "", memoryview(b"")

    def _walk(self, at: int, prefix: str, found: dict[str, _Hole], reply: bool) -> int:
        """Like `_value` and `_list`, adds the holes of what starts `at` to `found`, and returns where it ends."""
        text = self._text
        if text[at : at + 1] != "{":
            raise ValueError("not an object")
        at += 1
        while member := _MEMBER(text, at):
            key, at = member[1], member.end()
            path, opening = prefix + key, text[at : at + 1]
            if (reply and key not in _ECHOED_KEYS) or path in found or not (key.isascii() and key.isidentifier()):
                at = _scan(text, at)[1]
            elif key in _WRAPPER_KEYS and opening == "{" and not prefix:
                at = self._walk(at, path + ".", found, reply)
            elif key in _LIST_KEYS and opening == "[":
                at = self._list(path, at, found)
            else:
                at = self._value(path, at, found)
            after = _AFTER(text, at)
            if not after or after[1] == "]":
                raise ValueError("expected a comma or a brace")
            if after[1] == "}":
                return after.end(1)
            at = after.end()
        at = self._skip_space(at)
        if text[at : at + 1] != "}":
            raise ValueError("expected a key")
        return at + 1

    def _value(self, path: str, at: int, found: dict[str, _Hole]) -> int:
        matched = self._known_at(at)
        if matched and matched.steady == 1:
            number, end = matched.pieces[0], at + matched.steady_size
        elif (end := _scan(self._text, at)[1]) - at >= _LONG_VALUE:
            number = self.number(self._view[at:end])
        else:
            return end
        found[path] = _Hole(path, at, end, pieces=[number], separator=",", matched=matched, steady=1, steady_end=end)
        return end

    def _list(self, path: str, opening: int, found: dict[str, _Hole]) -> int:
        text, first_new = self._text, len(self._hashes)
        start = self._skip_space(opening + 1)
        if text[start : start + 1] == "]":
            return start + 1
        recent = self._recent.get(path)
        if matched := (recent and self._longest_match(recent, start)) or self._known_at(start):
            pieces, end = matched.pieces[: matched.steady], start + matched.steady_size
            separator = matched.separator if matched.steady > 1 else ""
        else:
            number, end = self._item(recent[0].pieces[0] if recent else None, start)
            pieces, separator = [number], ""
        steady, steady_end = (len(pieces), end) if pieces[-1] < first_new else (0, start)
        while (after := _AFTER(text, end)) and after[1] == ",":
            if after[0] != separator:
                if separator:  # Uneven spacing: keep the list whole.
                    return _scan(text, opening)[1]
                separator = after[0]
            number, end = self._item(self._follows.get(pieces[-1]), after.end())
            self._follows[pieces[-1]] = number
            if number < first_new and steady == len(pieces):
                steady, steady_end = steady + 1, end
            pieces.append(number)
        if not after or after[1] != "]":
            raise ValueError("expected a comma or a bracket")
        found[path] = _Hole(path, start, end, pieces, separator or ",", matched, steady, steady_end)
        return after.end(1)

    def _item(self, guess: int | None, at: int) -> tuple[int, int]:
        if guess is not None and self._is_at(guess, at):
            return guess, at + self._sizes[guess]
        end = _scan(self._text, at)[1]
        return self.number(self._view[at:end]), end

    def _is_at(self, number: int, at: int) -> bool:
        """Whether that piece starts here. It must end in a closing mark, or 12 would be found in 123."""
        end = at + self._sizes[number]
        return self._text[end - 1 : end] in '"]}' and xxh3_64_intdigest(self._view[at:end]) == self._hashes[number]

    def _known_at(self, start: int) -> _RecentList | None:
        known = self._by_opening.get(self._text[start : start + _OPENING_BYTES])
        return self._longest_match(known, start) if known else None

    def _longest_match(self, recent: list[_RecentList], start: int) -> _RecentList | None:
        for known in sorted(recent, key=_STEADY_SIZE, reverse=True) if len(recent) > 1 else recent:
            if not known.steady:
                break
            end, last = start + known.steady_size, known.pieces[known.steady - 1]
            if self._is_at(last, end - self._sizes[last]) and (
                known.steady == 1 or xxh3_64_intdigest(self._view[start:end]) == known.steady_hash
            ):
                return known
        return None

    def _remember(self, hole: _Hole) -> Entry:
        """Note a list for next time, and describe it by the recent list that it is most like."""
        pieces, size, digest = hole.pieces, hole.steady_end - hole.start, 0
        is_short = len(pieces) <= self._longest_spelled
        if hole.matched and hole.matched.steady == hole.steady:
            digest = hole.matched.steady_hash
        elif size >= _LONG_VALUE or not is_short:
            digest = xxh3_64_intdigest(self._view[hole.start : hole.steady_end])
            if size >= _LONG_VALUE and (is_short or hole.steady == len(pieces)):
                self._note_opening(hole, _RecentList(0, [], pieces, hole.separator, hole.steady, size, digest))
        if is_short:
            return tuple(pieces) if hole.separator == "," else Listing(0, [*pieces], [], hole.separator)
        recent = self._recent.setdefault(hole.path, [])
        base = _closest(hole, recent)
        described: int | Listing
        if base and base.pieces == pieces and base.separator == hole.separator:
            described, number, bases, replaces = base.number, base.number, base.base, True
        else:
            self._lists_made += 1
            number, bases = self._lists_made, [base.number, *base.base[:1]] if base else []
            items = _runs(base.pieces if base else [], pieces, base.steady if base and base is hole.matched else 0)
            described = Listing(number, items, bases, hole.separator)
            reused = sum(item[1] - item[0] for item in items if type(item) is tuple)
            replaces = base is not None and reused * 2 > len(base.pieces)
        kept = [known for known in recent[: _LISTS_REMEMBERED - 1] if not (replaces and known is base)]
        latest = _RecentList(number, bases, pieces, hole.separator, hole.steady, size, digest)
        self._recent[hole.path] = [latest, *kept]
        return described

    def _note_opening(self, hole: _Hole, known: _RecentList) -> None:
        if len(self._by_opening) >= _OPENINGS_REMEMBERED:
            self._by_opening.clear()
        opening = self._text[hole.start : hole.start + _OPENING_BYTES]
        self._by_opening[opening] = [known, *self._by_opening.get(opening, ())[: _PER_OPENING - 1]]

    def _skip_space(self, at: int) -> int:
        space = self._text[at : at + 1] <= " " and _SPACE(self._text, at)
        return space.end() if space else at


def _closest(hole: _Hole, recent: list[_RecentList]) -> _RecentList | None:
    if hole.matched and hole.matched.number and hole.matched.steady * 2 > len(hole.pieces):
        return hole.matched
    for anchor in (hole.pieces[max(hole.steady - 1, len(hole.pieces) // 2)], hole.pieces[max(hole.steady - 1, 0)]):
        for known in recent:
            if anchor in known.pieces:
                return known
    return None


def _runs(base: list[int], pieces: list[int], common: int) -> list[int | tuple[int, int]]:
    """`pieces` as runs of `base` and single numbers. The first `common` are known to be equal."""
    items: list[int | tuple[int, int]] = []
    places = dict(zip(base[common:], range(common, len(base)), strict=True))
    start, stop = 0, common
    for number in pieces[common:]:
        if stop < len(base) and base[stop] == number:
            stop += 1
            continue
        if stop > start:
            items.append((start, stop))
        if (place := places.get(number)) is None:
            items.append(number)
            start = stop
        else:
            start, stop = place, place + 1
    return [*items, (start, stop)] if stop > start else items
