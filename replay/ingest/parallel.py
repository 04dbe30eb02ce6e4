"""Reads a large folder of transcripts on all cores. Their calls are small, so they are cheap to send back."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import msgpack

from replay.ingest.files import LogFile
from replay.ingest.intake import Intake
from replay.model.call import Call
from replay.providers.registry import DIALECTS

_LEAST_BYTES = 32 * 2**20  # Less is read before the processes would have started.
_PARTS_PER_CORE = 8  # Files differ in size, so each core takes several parts.
_encode = msgpack.Encoder(enc_hook=DIALECTS.index).encode
_decode = msgpack.Decoder(list[Call], dec_hook=lambda _, index: DIALECTS[index]).decode


def read_transcripts(files: Sequence[Path], intake: Intake) -> Iterator[Path]:
    """Adds what it can to `intake`, and yields the files that are still to be read, all in their order."""
    # A fork is only safe with one thread, and a process that starts afresh would run the user's script again.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" and threading.active_count() == 1 else 1
    if cores == 1 or len(files) < 2 or not _is_large(files):
        yield from files
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    size = -(-len(files) // (cores * _PARTS_PER_CORE))
    parts = [files[start : start + size] for start in range(0, len(files), size)]
    with ProcessPoolExecutor(min(cores, len(parts)), get_context("fork")) as pool:
        for part, found in zip(parts, pool.map(_read, parts), strict=True):
            if found is None:
                yield from part
            else:
                calls, account = found
                intake.calls += _decode(calls)
                intake.unreadable += account.unreadable
                intake.take_account_of(account)


def _is_large(files: Sequence[Path]) -> bool:
    size = 0
    return any((size := size + (os.path.getsize(file) if file.is_file() else 0)) > _LEAST_BYTES for file in files)


def _read(files: Sequence[Path]) -> tuple[bytes, Intake] | None:
    """The calls, packed since pickle takes longer than reading them, and all else. None for another kind of log."""
    intake = Intake()
    for file in files:
        known = len(intake.calls)
        LogFile(file, intake, lenient=True).read()
        if intake.bundles or intake.batches or intake.too_new:
            return None
        if not all(call.is_coding_agents for call in intake.calls[known:]):
            return None
    calls, intake.calls = intake.calls, []
    try:
        return _encode(calls), intake
    except UnicodeError:  # A file's name is not UTF-8.
        return None
