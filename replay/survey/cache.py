"""Keeps what was learned of a large target for the next run: names, times, places and totals, but no prompt's text."""

import marshal
import os
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_64, xxh3_64_digest, xxh3_64_hexdigest

from replay.folders import cache_folder

_KEPT_S = 7 * 86_400
_CHECKSUM_BYTES = 8


class Cached:
    """One value, made of Python's own types. Any trouble with its file only means that it is worked out again."""

    def __init__(self, kind: str, target: Path) -> None:
        self._name = f"{xxh3_64_hexdigest(os.fsencode(target.resolve()))}.{kind}"

    def load(self) -> Any:
        with suppress(OSError, RuntimeError):  # RuntimeError: there is no home folder.
            data = memoryview((cache_folder() / "indexes" / self._name).read_bytes())
            if data[:_CHECKSUM_BYTES] == _checksum(data[_CHECKSUM_BYTES:]):
                return marshal.loads(data[_CHECKSUM_BYTES:])
        return None

    def save(self, value: Any) -> None:
        data = marshal.dumps(value)
        with suppress(OSError, RuntimeError):
            (folder := cache_folder() / "indexes").mkdir(mode=0o700, parents=True, exist_ok=True)
            with (folder / self._name).open("wb") as file:
                file.writelines((_checksum(data), data))
            for other in folder.iterdir():
                if time.time() - other.stat().st_mtime > _KEPT_S:
                    other.unlink()


@cache
def code_version() -> int:
    """Differs for any two releases of replay, or of Python."""
    digest = xxh3_64(repr(sys.version_info[:2]).encode())
    for root, _, names in sorted(os.walk(Path(__file__).parents[1])):
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(root, name), "rb") as file:
                digest.update(file.read())
    return digest.intdigest()


def _checksum(data: bytes | memoryview) -> bytes:
    return xxh3_64_digest(data, seed=code_version())
