"""The privacy that any process of a run has asked for, which from then on binds every recorder of that run."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, reduce
from pathlib import Path

from replay.model.call import Lookup
from replay.record.naming import Names
from replay.record.privacy import Privacy
from replay.record.recorder import Headers, Recorder, Recording


class Wishes:
    """A file that only grows, with a line for each wish."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._size = 0
        self._known: set[Privacy] = set()  # It only grows too, so threads need no lock.
        try:
            self._read()
        except OSError:  # As after the run's end. What was asked cannot be known, so it may have been anything.
            self._known.add(Privacy(masks=True, hashes_only=True))

    @classmethod
    def begun_at(cls, path: str, outer: "Wishes | None") -> "Wishes":
        """`outer` are those of a run that this one is a part of."""
        Path(path).touch()
        wishes = cls(path)
        if outer:
            wishes.note(outer.strictest())
        return wishes

    def note(self, wish: Privacy) -> None:
        if wish.masks and wish not in self._known:
            self._known.add(wish)
            with suppress(OSError), open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as file:
                file.write(json.dumps(wish).encode() + b"\n")

    def strictest(self) -> Privacy:
        try:
            if os.stat(self.path).st_size != self._size:
                self._read()
        except OSError:  # The run has ended, and what it asked for still holds.
            pass
        return _all_of(frozenset(self._known))

    def _read(self) -> None:
        data = Path(self.path).read_bytes()
        for masks, hashes_only, patterns in map(json.loads, data.split(b"\n")[:-1]):
            self._known.add(Privacy(masks, hashes_only, tuple(patterns)))
        self._size = len(data)


@cache
def _all_of(wishes: frozenset[Privacy]) -> Privacy:
    return reduce(Privacy.joined, sorted(wishes), Privacy())


class RunRecorder(Recorder):
    """Hands its calls to a stricter recorder once that is asked for, so that no file mixes two kinds of masking."""

    def __init__(
        self,
        folder: Path,
        wishes: Wishes,
        release: str | None = None,
        *,
        sample: float = 1,
        notice: Callable[[Names, str, bytes], None] | None = None,
    ) -> None:
        privacy = wishes.strictest()
        super().__init__(
            folder, release, privacy.masker(), sample=sample, notice=notice, quotes_errors=not privacy.hashes_only
        )
        self._wishes = wishes
        self._successor = partial(Recorder, folder, release, sample=sample, notice=notice)
        self._in_force: tuple[Privacy, Recorder] = (privacy, self)

    def in_force(self) -> Recorder:
        privacy, recorder = self._in_force
        if (asked := self._wishes.strictest()) != privacy:
            recorder = self._successor(asked.masker(), quotes_errors=not asked.hashes_only)
            self._in_force = (asked, recorder)
        return recorder

    def begin(self, url: str, headers: Headers, body: bytes, names: Names | None = None) -> Recording | None:
        try:
            recorder = self.in_force()
        except Exception as error:
            self.warn(error)
            return None
        return Recorder.begin(recorder, url, headers, body, names)

    def record_lookup(self, key: bytes, started: float, lookup: Lookup) -> None:
        Recorder.record_lookup(self.in_force(), key, started, lookup)
