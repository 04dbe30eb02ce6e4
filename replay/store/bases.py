"""The recent pieces that a file holds whole, among which a writer looks for one that a new piece resembles."""

from collections import OrderedDict
from itertools import islice

from msgspec import Struct

from replay.store.patches import Part, difference, size_of

MOST_BYTES = 16 * 2**20
_SIZES = range(256, 2**20)  # Of the pieces that are worth a patch, or worth keeping as a base.
_OVERHEAD_BYTES = 1024
_PER_SAMPLE = 8  # So many bases are kept for each sample, and tried for each piece.


class Base(Struct, eq=False, gc=False):
    number: int
    text: bytes
    spent: int = 0
    """The bytes of the large patches that were made of it."""


class Bases:
    def __init__(self) -> None:
        self._by_use: OrderedDict[Base, tuple[bytes, ...]] = OrderedDict()
        self._by_sample: dict[bytes, list[Base]] = {}
        self._size = 0

    def patch(self, number: int, piece: bytes) -> tuple[Base, list[Part]] | None:
        """None if the piece, which must be UTF-8, had better be stored whole."""
        if len(piece) not in _SIZES or not (groups := [*filter(None, map(self._by_sample.get, _samples(piece)))]):
            return None
        best, cost, small = None, len(piece) // 2, 128 + len(piece) // 128
        groups.sort(key=len)  # A sample that few bases have tells the most.
        for base in islice(dict.fromkeys(base for group in groups for base in reversed(group)), _PER_SAMPLE):
            if base.number < number and (size := size_of(parts := difference(base.text, piece))) < cost:
                best, cost = (base, parts), size
                if cost <= small:
                    break
        if best is None:
            return None
        base = best[0]
        base.spent += cost if cost > small else 0
        if base.spent > 2 * len(piece):  # By now a base of their own would have paid.
            base.spent = 0
            return None
        self._by_use.move_to_end(base)
        return best

    def keep(self, number: int, piece: bytes) -> None:
        if len(piece) not in _SIZES:
            return
        base, samples = Base(number, piece), _samples(piece)
        self._by_use[base] = samples
        self._size += len(base.text) + _OVERHEAD_BYTES
        for sample in samples:
            self._by_sample[sample] = [*self._by_sample.get(sample, ())[1 - _PER_SAMPLE :], base]
        while self._size > MOST_BYTES:
            oldest, samples = self._by_use.popitem(last=False)
            self._size -= len(oldest.text) + _OVERHEAD_BYTES
            for sample in samples:
                if others := [each for each in self._by_sample.pop(sample, ()) if each is not oldest]:
                    self._by_sample[sample] = others


def _samples(piece: bytes) -> tuple[bytes, ...]:
    """Three stretches, of which a few edits will leave one alone. The middle one starts at a word, to bear a shift."""
    half = len(piece) // 2
    middle = max(piece.find(b" ", half, half + 32), half)
    return piece[64:128], piece[middle : middle + 64], piece[-128:-64]
