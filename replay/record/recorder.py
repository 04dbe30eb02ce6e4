"""Records calls for any adapter. Nothing here ever raises into the application."""

import atexit
import logging
import os
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope, Lookup, Origin, Outcome
from replay.model.dialect import error_text
from replay.model.jsontext import as_dict, parse_or_none
from replay.model.lookup import LOOKUP_URL
from replay.providers.common.encodings import Decoder, decoded
from replay.providers.common.headers import kept_headers
from replay.providers.common.streams import assemble, is_last_event
from replay.providers.ollama import is_last_line, is_ollama_reply
from replay.providers.registry import asks_a_model, dialect_at, only_reply_tells
from replay.record import before_call
from replay.record.naming import UNNAMED_PREFIX, Names, current_names
from replay.record.run.plan import current_plan
from replay.record.stacks import current_stack
from replay.store.folder import CaptureFolder, OpenCall

log = logging.getLogger("replay")

CLOSED_EARLY = "the program closed the reply before its end"
ABANDONED = "the program stopped reading the reply"

_UNNAMED_SESSION_BYTES = 64 * 2**20

OnReply = Callable[[bytes], None]
Notice = Callable[[OpenCall], OnReply]
"""Is called with each request that is recorded, before it is sent. What it returns is given the reply."""
Headers = Iterable[tuple[str, str]]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Owner = TypeVar("_Owner", bound="Recorder | Recording")


def never_raises(
    function: Callable[Concatenate[_Owner, _Arguments], _Result],
) -> Callable[Concatenate[_Owner, _Arguments], _Result | None]:
    """A decorator that turns an exception into a warning from the first argument, and the result into None."""

    @wraps(function)
    def guarded(owner: _Owner, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result | None:
        try:
            return function(owner, *args, **kwargs)
        except Exception as error:
            owner.warn(error)
            return None

    return guarded


class Recorder:
    """Writes calls to one capture folder."""

    def __init__(
        self,
        folder: Path,
        release: str | None = None,
        masker: Masker | None = None,
        *,
        sample: float = 1,
        notice: Notice | None = None,
    ) -> None:
        masker = masker or Masker(Key.of_user())
        origin = Origin(masker.text(socket.gethostname()), os.getpid(), release or os.environ.get("REPLAY_RELEASE", ""))
        self.folder = CaptureFolder(folder, masker, origin, self.warn)
        self._sample = sample
        self._notice = notice
        self._warned = False
        # Under `replay run`, a call to one of its proxies is recorded there, and must not be recorded twice.
        self._proxies = tuple(f"{server}/" for server in plan.servers) if (plan := current_plan()) else ()
        self._unnamed = (0, "")  # A process id, and the session of that process's unnamed calls.
        self._unnamed_sessions = self._unnamed_bytes = 0
        self._proven: set[str] = set()  # URLs such as /api/chat, once a reply has shown that a model is there.

    @never_raises
    def begin(self, url: str, headers: Headers, body: bytes, names: Names | None = None) -> "Recording | None":
        """Write a request that is about to be sent. None if it is no call to a model, or is not sampled.

        `names` are for a request that was made elsewhere. Without them, it is of the code that is running now.
        """
        if dialect_at(url) is None or url.startswith(self._proxies):
            return None
        end_abandoned()
        names, is_made_here = names or current_names(), names is None
        if not self._is_sampled(names):
            return None
        headers = list(headers)
        body = decoded(body, _header(headers, "content-encoding"))
        if not asks_a_model(url, body):
            return None
        envelope = Envelope(url=url, headers=kept_headers(headers), agent=names.agent, tenant=names.tenant)
        session = names.session or self._process_session()
        call = OpenCall(session=session, uid=os.urandom(8).hex(), started=time.time(), envelope=envelope, body=body)
        call.stack = current_stack() if is_made_here else None
        if only_reply_tells(url) and _without_query(url) not in self._proven:
            return Recording(self, call, before_call.take_wait_ms(), None, unproven=True)
        try:
            self.folder.begin(call)
        except OSError as error:  # When the reply ends, the request is tried again.
            self.warn(error)
        if not names.session and call.request_line:
            self._unnamed_bytes += len(call.request_line.data)
        on_reply = self._notice(call) if self._notice else None
        before_call.note_call(call.uid)
        return Recording(self, call, before_call.take_wait_ms(), on_reply)

    def is_proven_by(self, call: OpenCall, reply: bytes) -> bool:
        """For a call that was held back. If it was a model's, later calls to its URL are recorded at once."""
        if not is_ollama_reply(as_dict(parse_or_none(reply))):
            return False
        self._proven.add(_without_query(call.envelope.url))
        if self._notice:
            self._notice(call)
        return True

    def record_lookup(self, key: bytes, started: float, lookup: Lookup) -> None:
        """Raises OSError."""
        if self._is_sampled(names := current_names()):
            envelope = Envelope(LOOKUP_URL, {}, names.agent, names.tenant)
            call = OpenCall(names.session or self._process_session(), os.urandom(8).hex(), started, envelope, key)
            took_ms = round((time.time() - started) * 1000, 1)
            self.folder.finish(call, Outcome(200, duration_ms=took_ms, lookup=lookup), None)

    def warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            reason = self.folder.masker.text(f"{type(error).__name__}: {error}")
            log.warning(
                "replay: cannot record to %s (%s). Calls go on, and recording resumes when it can.",
                self.folder.path,
                reason,
            )

    def _is_sampled(self, names: Names) -> bool:
        """Decided by an unkeyed hash of the session's name, so that every worker on every host decides alike."""
        if self._sample >= 1:
            return True
        session = names.session or self._process_session()
        return xxh3_64_intdigest(session.encode(errors="surrogatepass")) < self._sample * 2**64

    def _process_session(self) -> str:
        if self._unnamed[0] != os.getpid() or self._unnamed_bytes > _UNNAMED_SESSION_BYTES:
            self._unnamed_sessions, self._unnamed_bytes = self._unnamed_sessions + 1, 0
            part = f"-{self._unnamed_sessions}" if self._unnamed_sessions > 1 else ""
            self._unnamed = (os.getpid(), f"{UNNAMED_PREFIX}{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}{part}")
        return self._unnamed[1]


class Recording:
    """One call between its request and the end of its reply."""

    def __init__(
        self,
        recorder: Recorder,
        call: OpenCall,
        waited_ms: float | None,
        on_reply: OnReply | None,
        *,
        unproven: bool = False,
    ) -> None:
        """Nothing of an `unproven` call is written until its reply shows that it went to a model."""
        self._unproven = unproven
        self._on_reply = on_reply
        self._recorder = recorder
        self._call: OpenCall | None = call
        self._process = os.getpid()
        self._began = time.perf_counter()
        self._outcome = Outcome(waited_ms=waited_ms)
        self._body = Decoder()
        self._searched = 0

    def warn(self, error: Exception) -> None:
        self._recorder.warn(error)

    @never_raises
    def reply_began(self, status: int, headers: Headers, *, encoded: bool = True) -> None:
        """`encoded` is False if the HTTP library decompresses the chunks before we get them."""
        headers = list(headers)
        self._outcome = replace(
            self._outcome, status=status, headers=kept_headers(headers), first_byte_ms=self._elapsed_ms()
        )
        self._body = Decoder(_header(headers, "content-encoding") if encoded else "")
        if encoded:
            _streaming.add(self)
        # A program that is killed in mid-stream must leave its request on disk. For other replies, `end` soon waits.
        if self._call and not _header(headers, "content-length"):
            self._recorder.folder.wait_for_request(self._call)

    def chunk(self, data: bytes) -> None:
        """Call this before the application gets the chunk: at the last event it may stop reading for good."""
        if self._call is None:
            return
        try:
            self._body.feed(data)
            if self._reached_last_event():
                self.end()
        except Exception as error:
            self.end(f"the reply could not be recorded: {error}")

    def fail(self, error: BaseException) -> None:
        self.end(type(error).__name__ + (f": {error}" if str(error) else ""))

    @never_raises
    def end(self, error: str = "") -> None:
        call, self._call = self._call, None
        if call is None or self._process != os.getpid():
            return
        try:
            body = assemble(self._body.finish())
        except (ValueError, RecursionError) as problem:
            body, error = b"", error or f"the reply could not be recorded: {problem}"
        if self._unproven and not self._recorder.is_proven_by(call, body):
            return
        if error == CLOSED_EARLY and b'"stop_reason":"' in body:  # LiteLLM does not wait for `message_stop`.
            error = ""
        elif error in (CLOSED_EARLY, ABANDONED) and (refusal := error_text(as_dict(parse_or_none(body)))):
            error = f"the provider sent an error: {refusal}"  # An SDK raises it, and so stops reading.
        self._body = Decoder()
        if self._recorder.folder.masker.hides_text:  # Only the kind is kept, since the message may quote the prompt.
            error = error.partition(": ")[0]
        outcome = replace(self._outcome, error=error, duration_ms=self._elapsed_ms())
        if self._on_reply:
            self._on_reply(body)
        self._recorder.folder.finish(call, outcome, body or None)

    def abandon(self) -> None:
        """Have the call ended later. For finalizers, which can run in the middle of a write, and so must not write."""
        if self._call is not None:
            _abandoned.append(self)

    def _reached_last_event(self) -> bool:
        plain = self._body.plain
        if plain.endswith(b"}\n"):
            return is_last_line(plain[plain.rfind(b"\n", 0, -1) + 1 :])
        if not plain.endswith((b"\n\n", b"\r\n\r\n")):
            return False
        events, self._searched = bytes(plain[self._searched :]).replace(b"\r\n", b"\n").split(b"\n\n"), len(plain)
        return any(map(is_last_event, events[-4:]))

    def _elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._began) * 1000, 1)


_abandoned: deque[Recording] = deque()
_streaming: WeakSet[Recording] = WeakSet()


@atexit.register
def _end_all() -> None:
    end_abandoned()
    with suppress(KeyError):
        while True:
            _streaming.pop().end(ABANDONED)


def end_abandoned() -> None:
    while _abandoned:
        with suppress(IndexError):  # Another thread took the last one.
            _abandoned.popleft().end(ABANDONED)


def _without_query(url: str) -> str:
    return url.partition("?")[0]


def _header(headers: list[tuple[str, str]], name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")
