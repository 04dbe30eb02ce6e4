"""Once one process of a run asks for `mask` or `hashes_only`, every recorder of that run must follow."""

import json
import os
from contextlib import suppress
from functools import cache, partial, reduce
from pathlib import Path

from replay.model.call import Lookup
from replay.record.naming import Names
from replay.record.privacy import Privacy
from replay.record.recorder import Headers, Notice, Recorder, Recording, never_raises


class SharedPrivacy:
    """What the processes of a run have asked for: a file that only grows, with one `Privacy` on each line."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._size = 0
        self._known: set[Privacy] = set()  # It only grows too, so threads need no lock.
        try:
            self._read()
        except OSError:  # As after the run's end. What was asked cannot be known, so it may have been anything.
            self._known.add(Privacy(masks=True, hashes_only=True))

    def add(self, privacy: Privacy) -> None:
        if privacy.masks and privacy not in self._known:
            self._known.add(privacy)
            with suppress(OSError), open(os.open(self._path, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as file:
                file.write(json.dumps(privacy).encode() + b"\n")

    def strictest(self) -> Privacy:
        with suppress(OSError):  # The run has ended, and what it asked for still holds.
            if os.stat(self._path).st_size != self._size:
                self._read()
        return _all_of(frozenset(self._known))

    def _read(self) -> None:
        data = Path(self._path).read_bytes()
        for masks, hashes_only, patterns in map(json.loads, data.split(b"\n")[:-1]):
            self._known.add(Privacy(masks=masks, hashes_only=hashes_only, patterns=tuple(patterns)))
        self._size = len(data)


@cache
def shared_privacy(path: str) -> SharedPrivacy:
    """One for each process, so that a capture which starts after the run's end still knows what was asked."""
    return SharedPrivacy(path)


@cache
def _all_of(asked: frozenset[Privacy]) -> Privacy:
    return reduce(Privacy.joined, sorted(asked), Privacy())


class RunRecorder(Recorder):
    """Hands its calls to a stricter recorder once that is asked for, so that no file mixes two kinds of masking."""

    def __init__(
        self,
        folder: Path,
        shared: SharedPrivacy,
        release: str | None = None,
        *,
        sample: float = 1,
        notice: Notice | None = None,
    ) -> None:
        privacy = shared.strictest()
        super().__init__(folder, release, privacy.masker(), sample=sample, notice=notice)
        self._shared = shared
        self._successor = partial(Recorder, folder, release, sample=sample, notice=notice)
        self._in_force: tuple[Privacy, Recorder] = (privacy, self)

    def in_force(self) -> Recorder:
        """The recorder for the privacy that holds now."""
        privacy, recorder = self._in_force
        if (asked := self._shared.strictest()) != privacy:
            recorder = self._successor(asked.masker())
            self._in_force = (asked, recorder)
        return recorder

    @never_raises
    def begin(self, url: str, headers: Headers, body: bytes, names: Names | None = None) -> Recording | None:
        return Recorder.begin(self.in_force(), url, headers, body, names)

    def record_lookup(self, key: bytes, started: float, lookup: Lookup) -> None:
        Recorder.record_lookup(self.in_force(), key, started, lookup)
