"""Copies logs into the capture folder, each call once."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace
from xxhash import xxh3_64

from replay.errors import ReplayError
from replay.ingest import batches
from replay.ingest.files import LogFile
from replay.ingest.intake import Intake, Problem, import_number
from replay.ingest.readers.base import NO_REPLY
from replay.ingest.targets import log_files, read
from replay.masking.masker import Masker
from replay.model.call import IMPORT_MARK, Logged, Origin
from replay.model.jsontext import dumps
from replay.store.folder import CaptureFolder, OpenCall


class Importer:
    def __init__(self, folder: Path, masker: Masker) -> None:
        self.account = Intake()
        """The problems and other entries of all that was read."""
        self.added: Counter[str] = Counter()
        """Calls, by session."""
        self.already_there = 0
        self._path = folder
        self._masker = masker
        # A call with no time is later sorted behind the one before it in its file, so such logs get files of their own.
        self._timed, self._untimed = (CaptureFolder(folder, masker, Origin()) for _ in range(2))
        self._uids: dict[str, str] = {}
        """Of the calls in the folder, by identity: a call's own id, or else a hash of it."""
        self._ended: set[str] = set()
        self._last_number = 0
        for path in log_files(folder) if folder.is_dir() else ():
            for call in read(path, lenient=True).calls:  # Its problems are for `replay why` to report.
                self._remember(call.uid, call)

    def read(self, path: Path, *, lenient: bool) -> list[Logged]:
        """One file's calls. Those of a batch or a trace wait for `read_rest`, since another file may tell more."""
        intake, waiting = self.account, len(self.account.calls)
        LogFile(path, intake, lenient=lenient).read()
        if intake.bundles:  # Its verdicts rest on calls that it may not hold.
            intake.problems.append(Problem(str(path), None, "a bundle is not imported; open it with `replay why`"))
        calls, intake.bundles, intake.interned = intake.calls[waiting:], [], {}
        intake.calls[waiting:] = filter(_is_traced, calls)
        return list(filterfalse(_is_traced, calls))

    def read_rest(self, named: Collection[Path]) -> list[Logged]:
        batches.join(self.account, named, answered_only=True)
        return self.account.calls

    def copy(self, calls: list[Logged]) -> Iterator[None]:
        """The calls of one file. Yields after each."""
        repeats: Counter[str] = Counter()
        timed = {call.source for call in calls if call.started is not None}
        for call in calls:
            body, reply = call.request.raw(), call.reply.raw() if call.reply else None
            identity = _identity(call.uid)
            if not identity:
                digest = _digest(call, body, reply)
                repeats[digest] += 1  # Two equal calls in one log are still two.
                identity = f"{digest}-{repeats[digest]}"
            if identity in self._ended or (identity in self._uids and not _has_ended(call)):
                self.already_there += 1
            elif call.request.damaged:
                self.account.problems.append(Problem(call.source, call.line, "a part of its request is lost"))
            else:
                uid = self._uids.get(identity) or call.uid or f"{identity}{IMPORT_MARK}{self._last_number + 1}"
                self._write(self._timed if call.source in timed else self._untimed, uid, call, body, reply)
            yield

    def _write(self, folder: CaptureFolder, uid: str, call: Logged, body: bytes, reply: bytes | None) -> None:
        mask = self._masker.text
        origin = replace(call.origin, host=mask(call.origin.host), release=mask(call.origin.release))
        opened = OpenCall(call.session, uid, call.started, call.envelope, body, call.visible, origin)
        try:
            folder.begin(opened)
            folder.finish(opened, call.outcome, reply)
        except OSError as error:
            raise ReplayError(
                f"cannot write to {self._path}: {error.strerror or error}. Importing again goes on from here."
            ) from error
        self._remember(uid, call)
        self.added[self._masker.text(call.session)] += 1

    def _remember(self, uid: str, call: Logged) -> None:
        self._uids[_identity(uid)] = uid
        self._last_number = max(self._last_number, import_number(uid))
        if _has_ended(call):
            self._ended.add(_identity(uid))


def _is_traced(call: Logged) -> bool:
    return call.writer is not None and call.coding_agent is None


def _identity(uid: str) -> str:
    return uid.partition(IMPORT_MARK)[0]


def _has_ended(call: Logged) -> bool:
    """A call that was imported while it waited for its reply is copied again later, and readers take that copy."""
    outcome = call.outcome
    return bool(call.reply or outcome.reported) or (outcome.status is not None and outcome.error != NO_REPLY)


def _digest(call: Logged, body: bytes, reply: bytes | None) -> str:
    envelope = call.envelope
    digest = xxh3_64(
        dumps([call.session, call.started, envelope.agent, envelope.tenant, envelope.url.partition("?")[0]])
    )
    digest.update(body)
    if call.started is None:  # Then only the reply tells a second run from the first.
        digest.update(reply or b"")
        digest.update(dumps(call.outcome.reported) if call.outcome.reported else b"")
    return digest.hexdigest()
