"""Scans a large target for its index. Only what has changed since the last run is looked at."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from replay.errors import ReplayError
from replay.ingest.files import LogFile
from replay.ingest.intake import Intake
from replay.ingest.places import Log, NotApartError, Stretch, scan
from replay.ingest.targets import log_files
from replay.progress import tracked
from replay.survey.cache import Cached
from replay.survey.workers import Workers

_STRETCH_BYTES = 16 * 2**20
_FILE_WEIGHT = 2**17  # Opening a file takes as long as scanning so many bytes.
_WORTH_KEEPING_BYTES = 8 * 2**20

_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/")  # In a worker they stand for other files.

_Range = tuple[Log, int, int]


class Listed(Struct, frozen=True, gc=False):
    log: Log
    size: int
    modified_ns: int


class Listing(Struct, frozen=True):
    target: Path
    files: list[Listed]
    account: Intake
    """Of the files that are no logs."""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def listing_of(target: Path) -> Listing | None:
    """None if it cannot be read twice, as a pipe cannot."""
    account, files = Intake(), list[Listed]()
    account.names.expect(paths := list(log_files(target, account)))
    for path in paths:
        try:
            status = path.stat()
        except FileNotFoundError:  # Pruned since it was listed.
            continue
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode) or str(path).startswith(_DESCRIPTORS):
            return None
        log = Log(str(path), os.path.abspath(path), account.names.of(path), len(files))
        files.append(Listed(log, status.st_size, status.st_mtime_ns))
    return Listing(target, files, account)


def scanned(listing: Listing, workers: Workers) -> list[tuple[Log, list[Stretch]]] | None:
    """None if one of its logs has to be read whole. Its other files go into the listing's account."""
    cache = Cached("index", listing.target)
    before = cache.load() or {}
    stretches = {file.log: _still_true(file, *before.get(_key(file), (0, 0, []))) for file in listing.files}
    jobs = list(_batches(chain.from_iterable(_ranges(file, stretches[file.log]) for file in listing.files)))
    for job, answers in zip(jobs, tracked("Scanning", workers.map(_scan_all, jobs, len(jobs)), len(jobs)), strict=True):
        for (log, start, _), stretch in zip(job, answers, strict=True):
            if stretch:
                stretches[log].append(stretch)
            elif start or (log in stretches and not _is_no_log(log, listing)):
                return None
            else:
                del stretches[log]
    if (
        any(stretches.get(log) for job in jobs for log, _, _ in job)
        and listing.size + _FILE_WEIGHT * len(stretches) > _WORTH_KEEPING_BYTES
    ):
        kept = (file for file in listing.files if file.log in stretches)
        cache.save(
            {_key(file): (file.size, file.modified_ns, list(map(astuple, stretches[file.log]))) for file in kept}
        )
    return list(stretches.items())


def _key(file: Listed) -> tuple[str, str]:
    return file.log.path, file.log.default_session


def _still_true(file: Listed, size: int, modified_ns: int, kept: list[tuple[object, ...]]) -> list[Stretch]:
    """Of a file that has changed, those before the first edit, and before its last line, which may have grown."""
    stretches = [Stretch(*each) for each in kept]  # type: ignore[arg-type]
    if (size, modified_ns) == (file.size, file.modified_ns):
        return stretches
    with suppress(OSError), open(file.log.path, "rb") as log:

        def is_unchanged(each: Stretch) -> bool:
            return each.end < size and xxh3_64_intdigest(log.read(each.end - log.tell())) == each.checksum

        return list(takewhile(is_unchanged, stretches))
    return []


def _ranges(file: Listed, known: list[Stretch]) -> Iterator[_Range]:
    for start in range(len(known) * _STRETCH_BYTES, file.size, _STRETCH_BYTES):
        yield file.log, start, min(start + _STRETCH_BYTES, file.size)


def _batches(ranges: Iterator[_Range]) -> Iterator[list[_Range]]:
    batch, weight = list[_Range](), 0
    for log, start, stop in ranges:
        batch.append((log, start, stop))
        if (weight := weight + stop - start + _FILE_WEIGHT) >= _STRETCH_BYTES // 2:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def _scan_all(ranges: list[_Range]) -> list[Stretch | None]:
    return list(map(_scan, ranges))


def _scan(where: _Range) -> Stretch | None:
    try:
        return scan(*where)
    except (NotApartError, OSError, ReplayError):  # Reading it whole tells what is wrong.
        return None


def _is_no_log(log: Log, listing: Listing) -> bool:
    """Whether it is a stray small file in a folder, which only brings a warning."""
    path, intake = Path(log.source), Intake()
    if path == listing.target or (path.exists() and path.stat().st_size > _STRETCH_BYTES):
        return False
    LogFile(path, intake, lenient=True, most_calls=1).read()
    if intake.calls or intake.bundles or intake.batches or intake.spans or intake.too_new:
        return False
    listing.account.take_account_of(intake)
    return True
