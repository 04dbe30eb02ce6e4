"""What reading a target yields: its calls, and an account of everything else."""

from bisect import insort
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from replay.errors import NewerFormatError
from replay.ingest.names import SessionNames, stem_and_rotation
from replay.ingest.times import parse_time
from replay.model.body import Body
from replay.model.call import IMPORT_MARK, WITHOUT_REQUEST, Call, Envelope, Logged, Origin, Outcome, Visible
from replay.model.jsontext import Json
from replay.model.lookup import LOOKUP_URL, CacheLookup
from replay.model.said import Said
from replay.providers.common.streams import assemble
from replay.providers.registry import dialect_at, dialect_of, only_reply_tells, usual_dialect
from replay.store.pool import Pool
from replay.store.splitter import Split, Splitter, may_echo_request
from replay.wording import counted, listed

_PROBLEMS_SHOWN = 5


class Problem(Struct, frozen=True):
    """A place in a log that could not be read, or only in part."""

    source: str
    line: int | None
    cause: str
    skipped: bool = True

    def __str__(self) -> str:
        return f"{self.source}{'' if self.line is None else f':{self.line}'}: {self.cause}"


class BundleFile(Struct, frozen=True):
    """The numbered lines of a bundle, still to be read."""

    source: str
    lines: list[tuple[int | None, str]]


class BatchResult(Struct, frozen=True):
    reply: Body | None
    status: int | None
    error: str


class BatchFile(Struct, frozen=True):
    """A batch's requests or its results, by `custom_id`, until `replay.ingest.batches` joins them."""

    source: str
    session: str
    requests: dict[str, tuple[int | None, str, Body]] = {}
    """Each with its line and its URL."""
    results: dict[str, BatchResult] = {}


class Intake:
    """All that was found in a set of files."""

    def __init__(self, names: SessionNames | None = None) -> None:
        self.names = names or SessionNames()
        self.calls: list[Logged] = []
        """With any look-ups in a response cache."""
        self.bundles: list[BundleFile] = []
        self.batches: list[BatchFile] = []
        self.spans: object = None
        """The `Gathering` in which the readers of traces keep spans from file to file. They import it on first use."""
        self.problems: list[Problem] = []
        self.other_entries = 0
        """Entries that were whole, but no call to a model."""
        self.other_lines = 0
        """Lines of a program's log that are no record."""
        self.unread: list[str] = []
        """The names of the files in a folder or an archive that were passed over or refused."""
        self.unreadable: list[Problem] = []
        """The problems that kept a log, or the rest of one, from being read."""
        self.too_new: NewerFormatError | None = None
        """Why a file was left unread, if a later release wrote it."""
        self.quotes: dict[str, list[Said]] | None = None
        """If this is set beforehand, it is given the text of each call of a transcript, by the call's `uid`."""
        self.interned: dict[bytes, bytes] = {}
        """One copy of each piece, however many files repeat it."""

    def warnings(self) -> list[str]:
        lines = [f"{problem}{'; skipped' if problem.skipped else ''}" for problem in self.problems[:_PROBLEMS_SHOWN]]
        if len(self.problems) > 1:
            skipped, more = sum(problem.skipped for problem in self.problems), len(self.problems) - len(lines)
            lines.append(
                f"{len(self.problems)} problems in all, {skipped} skipped" + (f" ({more} not shown)" if more else "")
            )
        elif self.problems and self.problems[0].skipped:
            lines[0] += " (1 in all)"
        if self.other_entries:
            lines.append(
                f"{self.other_entries} {'entry is' if self.other_entries == 1 else 'entries are'} not a call to a model"
            )
        if self.other_lines:
            lines.append(f"{counted(self.other_lines, 'other line')} of the log passed over")
        if self.unread:
            lines.append(f"{counted(len(self.unread), 'file was', 'files were')} not read: {listed(self.unread)}")
        return lines

    def take_account_of(self, other: "Intake") -> None:
        """Adds all that was not read, or not as a call."""
        self.unreadable += other.unreadable
        self.problems += other.problems
        self.other_entries += other.other_entries
        self.other_lines += other.other_lines
        self.unread += other.unread

    def sort_calls(self, start: int, places: dict[str, int]) -> None:
        """Puts the calls from `start` on in the order of their sources' places."""
        self.calls[start:] = sorted(self.calls[start:], key=lambda call: (_import_order(call), places[call.source]))


class FileIntake:
    """Turns one file's entries into calls."""

    def __init__(self, path: Path, intake: Intake, *, in_folder: bool = False) -> None:
        self.source = str(path)
        self.intake = intake
        self.in_folder = in_folder
        self.skips_lines = False
        """Whether its reader is fed only some sessions. Then `source` is a file that can be read at any place."""
        self.stem = stem_and_rotation(path.name)[0]
        self.default_session = intake.names.of(path)
        self.named_a_session = False
        """Whether a call took `default_session`."""
        self.folder_name = unquote(path.parent.name)
        self.splitter = Splitter()
        self.pool = Pool(intake.interned)

    def problem(self, line: int | None, cause: str, *, skipped: bool = True) -> None:
        self.intake.problems.append(Problem(self.source, line, cause, skipped))

    def time(self, line: int | None, field: str, value: Json) -> float | None:
        try:
            return parse_time(value)
        except ValueError as error:
            self.problem(line, f"{field} {error}; read without its time", skipped=False)
            return None

    def body(self, split: Split) -> Body:
        """The body that was split last, sharing the pieces that it repeats from earlier ones."""
        self.pool.add_from(*self.splitter.take_new())
        return self.pool.body(split.layout)

    def request(self, data: bytes) -> Body:
        return self.body(self.splitter.split(data))

    def reply(self, data: bytes | None) -> Body | None:
        if not data:
            return None
        data = assemble(data)
        return self.body(self.splitter.split(data, reply=True)) if may_echo_request(data) else Body(data)

    def add(
        self,
        *,
        request: Body | None,
        reply: Body | None,
        envelope: Envelope,
        outcome: Outcome,
        session: str = "",
        started: float | None = None,
        line: int | None = None,
        uid: str = "",
        origin: Origin = Origin(),  # noqa: B008 (frozen)
        visible: Visible = Visible.ALL,
        recorded: bool = False,
    ) -> None:
        """Takes a call, or counts an entry that is none.

        `request` is None if the log does not hold it. Then the URL, or else the reported model, tells the wire format.
        A `recorded` call is one of ours, and is kept even if the program sent no JSON.
        """
        if request is None:
            request, visible = Body(b"{}"), visible & Visible.TIMES
        shows_request = visible not in WITHOUT_REQUEST
        dialect = dialect_at(envelope.url)
        if shows_request:
            needs_reply = dialect is None or (not recorded and only_reply_tells(envelope.url))
            dialect = dialect_of(envelope.url, request, reply.outline() if reply and needs_reply else None)
        elif dialect is None and outcome.reported:
            dialect = usual_dialect(outcome.reported.model)
        make: Callable[..., Logged]
        if outcome.lookup:
            make = partial(CacheLookup, result=outcome.lookup)
        elif dialect is None or envelope.url == LOOKUP_URL:  # A look-up whose result was lost is still no call.
            self.intake.other_entries += 1
            return
        elif shows_request and not recorded and not request.outline():
            self.problem(line, "the request's body is missing or is not a JSON object")
            return
        else:
            make = partial(Call, dialect=dialect)
        self.named_a_session |= not session
        entry = make(
            session=session or self.default_session,
            request=request,
            reply=reply,
            envelope=envelope,
            outcome=outcome,
            started=started,
            uid=uid,
            origin=origin,
            source=self.source,
            line=line,
            visible=visible.given_start(started),
        )
        calls = self.intake.calls  # Most logs hold no imported call, and then no search is needed.
        insort(calls, entry, lo=0 if calls and import_number(calls[-1].uid) else len(calls), key=_import_order)


def import_number(uid: str) -> int:
    """A call's place among all imported calls, or 0 if it was not numbered by an import."""
    digits = uid.partition(IMPORT_MARK)[2]
    return int(digits[:18]) if digits.isdecimal() else 0


def _import_order(call: Logged) -> tuple[int, bool]:
    """Imported calls keep the order of their log, which their files and times may not tell. Others sort as equal."""
    number = import_number(call.uid)
    return number, number > 0 and call.reply is None
