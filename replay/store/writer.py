"""Turns calls into the lines of one capture file."""

from contextlib import suppress

import msgspec
from cachetools import LRUCache
from msgspec import Struct

from replay.masking.masker import Masker
from replay.model.call import Envelope, Outcome, Visible
from replay.providers.common.headers import known_secrets
from replay.store.new_text import NewText
from replay.store.records import FORMAT, Gap, Header, ReplyRecord, RequestRecord, Sender, line_of
from replay.store.splitter import RecentLists, may_echo_request

SESSIONS_REMEMBERED = 2048  # One that is forgotten only spells its lists out again, in numbers.
_HEADER = line_of(Header(FORMAT))


class _Session(Struct, gc=False):
    masked_name: str
    lists: RecentLists
    """A list is only ever based on one of its own session, so that a session can be read without the others."""


class LineWriter:
    """Each line refers to earlier ones, so if one does not reach the file, drop this and start another."""

    def __init__(self, masker: Masker, before: "LineWriter | None" = None) -> None:
        """`before` wrote the file that this one follows."""
        self.size = 0
        self.is_whole = True
        """False after an error in mid-line, which leaves its memory ahead of its file."""
        self.text: NewText = NewText(masker, before.text if before else None)
        self._masker = masker
        self._lines = 0
        self._sessions: LRUCache[str, _Session] = LRUCache(SESSIONS_REMEMBERED)

    def request(
        self, session: str, uid: str, started: float | None, sender: Sender, body: bytes, visible: Visible
    ) -> bytes:
        self.is_whole = False
        state, known = self._session(session), known_secrets(sender.envelope.headers)
        added = self.text.add(body, session, state.lists, known, sender)
        return self._line(
            RequestRecord(
                session=state.masked_name,
                ts=started,
                n=self._lines,
                first=added.first,
                id=uid,
                sender=added.sender,
                body=added.layout,
                new=added.new,
                spare=added.spare,
                visible=visible,
            )
        )

    def reply(
        self, session: str, uid: str, envelope: Envelope, outcome: Outcome, body: bytes | None, lost: Gap | None
    ) -> bytes:
        self.is_whole = False
        state, masker, known = self._session(session), self._masker, known_secrets(envelope.headers)
        outcome = msgspec.structs.replace(
            outcome,
            error=outcome.error and masker.text(outcome.error, known),
            headers=masker.headers(outcome.headers, known),
            reported=outcome.reported and outcome.reported.masked(lambda texts: masker.body(texts, known)),
        )
        record = ReplyRecord(state.masked_name, self._lines, self.text.pieces, uid, outcome, lost=lost)
        if body is not None and not may_echo_request(body):
            with suppress(UnicodeDecodeError):
                record.body = masker.body(body, known).decode()
        if body is not None and record.body is None:
            added = self.text.add(body, session, state.lists, known)
            record.body, record.new, record.spare = added.layout, added.new, added.spare
        return self._line(record)

    def _session(self, name: str) -> _Session:
        try:
            return self._sessions[name]
        except KeyError:
            state = self._sessions[name] = _Session(self._masker.text(name), {})
            return state

    def _line(self, record: RequestRecord | ReplyRecord) -> bytes:
        line = line_of(record) if self._lines else _HEADER + line_of(record)
        self.size, self._lines, self.is_whole = self.size + len(line), self._lines + 1, True
        return line
