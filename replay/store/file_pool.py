"""The pool of a capture file, with its derived pieces and its spares."""

from replay.store.patches import patched
from replay.store.pool import LOST, Pool
from replay.store.records import Derived, Spares, Text
from replay.store.skipped_lines import CallRecord, SkippedLines


class FilePool(Pool):
    def __init__(self, interned: dict[bytes, bytes], skipped: SkippedLines | None) -> None:
        """With `skipped`, a piece that no line has brought is looked for in the file."""
        super().__init__(interned)
        self._skipped = skipped
        self._derived: dict[int, Derived] = {}
        self._used_once: set[int] = set()
        self._sought: set[int] = set()
        self._has_all_spares = False

    def take(self, record: CallRecord) -> None:
        pieces, intern = self._pieces, self._interned.setdefault
        for number, text in enumerate(record.new, record.first):
            if isinstance(text, str):  # As in `_take_text`, without the call.
                piece = text.encode()
                pieces[number] = intern(piece, piece)
            else:
                self._take_text(number, text)
        if record.spare:
            self._take_spare_pieces(record.spare)
            for listing in record.spare.lists:
                if listing.number not in self._lists:
                    self._items(listing)

    def _take_spare_pieces(self, spare: Spares) -> None:
        for number, text in spare.pieces.items():
            if number not in self._pieces and not self._is_derivable(number):
                self._take_text(number, text)

    def _is_derivable(self, number: int) -> bool:
        derived = self._derived.get(number)
        return derived is not None and derived.of in self._pieces

    def _take_text(self, number: int, text: Text) -> None:
        if isinstance(text, str):
            self.add(number, text.encode())
        elif text.of is None:
            self.add(number, text.base64)
        elif text.of < number:
            self._derived[number] = text

    def _missing(self, number: int) -> bytes:
        if self._skipped and number not in self._derived and number not in self._sought:
            self._sought.add(number)
            if record := self._skipped.holding(number):
                for each, text in enumerate(record.new, record.first):
                    self._take_text(each, text)
        piece = self._pieces.get(number) or self._derive(number)
        if piece is None and self._skipped and not self._has_all_spares:
            self._has_all_spares = True
            for record in self._skipped.with_spares():
                self._take_spare_pieces(record.spare or Spares())
            return self.piece(number)
        return super()._missing(number) if piece is None else piece

    def _derive(self, number: int) -> bytes | None:
        derived = self._derived.get(number)
        if derived is None or derived.of is None or (base := self.piece(derived.of)) is LOST:
            return self._pieces.get(number)
        piece = patched(base, derived.parts)
        if number not in self._used_once:  # A head with a clock is large and never comes again, so it is not kept.
            self._used_once.add(number)
            return piece
        self.add(number, piece)
        return self._pieces[number]
