"""Turns what a transcript tells of one agent into calls."""

import re

from msgspec import Raw
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from replay.ingest.intake import FileIntake
from replay.ingest.transcripts.quotes import said_in
from replay.model.body import Body
from replay.model.call import Call, Envelope, Event, Origin, Outcome, Reported, Visible, Writer
from replay.model.jsontext import Json, as_text, dig, dumps, parse_or_none
from replay.model.said import Said, is_typed
from replay.model.usage import Usage
from replay.providers.registry import usual_dialect

SUB_AGENT = "sub-agent"
_NO_REQUEST = Body(b"{}")
_NO_TIMES = Visible(0)
_NAME_WORDS, _NAME_LENGTH = 5, 32


class Conversation:
    """Its reader keeps these fields up to date, and each call that it adds takes them as they are then."""

    def __init__(self, file: FileIntake, writer: Writer, agent: str = "") -> None:
        self._file = file
        self.writer = writer
        self.envelope = Envelope(agent=agent)
        self.origin = Origin()
        self.effort = ""
        self.latest = ""
        """The id of the call that the next one continues."""
        self.events: tuple[Event, ...] = ()
        self._quotes = file.intake.quotes
        self._unsent: list[Said] = []

    def quote(self, role: Json, content: Json | Raw, uid: str = "") -> None:
        """A message of the call that has this id, or else of the next."""
        if self._quotes is not None:
            (self._quotes.setdefault(uid, []) if uid else self._unsent).extend(said_in(role, content))

    def quote_call(self, tool: Json, arguments: Raw) -> None:
        """For a format that keeps a call to a tool apart from the messages."""
        if self._quotes is not None:
            self.quote("assistant", {"name": tool, "input": parse_or_none(bytes(arguments)) or ""})

    def note(self, event: Event) -> None:
        if event not in self.events:
            self.events += (event,)

    def note_of_latest(self, event: Event) -> None:
        """For what shows only after a call."""
        calls = self._file.intake.calls
        if calls and calls[-1].uid == self.latest and (told := calls[-1].outcome.reported):
            outcome = replace(calls[-1].outcome, reported=replace(told, events=(*told.events, event)))
            calls[-1] = replace(calls[-1], outcome=outcome)

    def begin(self, uid: str) -> tuple[str, tuple[Event, ...]]:
        """Marks the start of a call. Returns the id of the call that it follows, and the events since then."""
        lead = self.latest, self.events
        self.latest, self.events = uid, ()
        if self._quotes is not None:
            self._quotes[uid], self._unsent = self._unsent, []
        return lead

    def add(
        self,
        session: str,
        uid: str,
        line: int | None,
        model: str,
        usage: Usage,
        started: float | None,
        ended: float | None,
    ) -> None:
        """For a call of which one record tells all."""
        follows, events = self.begin(uid)
        told = Reported(usage, model, writer=self.writer, follows=follows, events=events, effort=self.effort)
        self.add_reported(session, uid, line, told, started, ended)

    def add_reported(
        self,
        session: str,
        uid: str,
        line: int | None,
        reported: Reported,
        started: float | None,
        ended: float | None,
        reply: Body | None = None,
        request_id: str | None = None,
    ) -> None:
        duration_ms = (ended - started) * 1000 // 1 if started and ended and ended > started else None
        headers = {"request-id": request_id} if request_id else {}
        call = Call(
            session=session,
            request=_NO_REQUEST,
            reply=reply,
            envelope=self.envelope,
            outcome=Outcome(200, duration_ms=duration_ms, headers=headers, reported=reported),
            started=started,
            uid=uid,
            origin=self.origin,
            source=self._file.source,
            line=line,
            visible=_NO_TIMES if started is None else Visible.TIMES,
            dialect=usual_dialect(reported.model),
        )
        self._file.intake.calls.append(call)


def session_name(folder: str, prompt: str, identity: str) -> str:
    """Such as `shop/fix-the-login-test@3fa2c`, which `masking/hiding.py` knows by its shape.

    Only plain words are taken, since a part of a key or an address could no longer be masked.
    """
    project = re.split(r"[/\\]", folder.rstrip("/\\"))[-1]
    words = (word.strip(".,:;!?\"'()`*") for word in prompt[:400].lower().split())
    plain = [word for word in words if word.isalpha() and not (word.isascii() and len(word) > _NAME_LENGTH // 2)]
    title = "-".join(plain[:_NAME_WORDS])
    if len(title) > _NAME_LENGTH:
        title = title[: _NAME_LENGTH + 1].rsplit("-", 1)[0][:_NAME_LENGTH]
    return f"{project or 'session'}/{title}@{identity_of(identity)[:5]}"


def identity_of(*facts: Json) -> str:
    """For a call that has no id of its own. Its copies in other files get the same one."""
    return xxh3_64_hexdigest(dumps(facts))


def typed_text(content: Json) -> str:
    """The first text of a user's message that the agent did not put there itself."""
    texts = (as_text(dig(part, "text")).lstrip() for part in content) if type(content) is list else [as_text(content)]
    return next(filter(is_typed, texts), "")
