"""The sessions of the coding agent pi. Newer files are trees, in which each entry names the one before it."""

from msgspec import Raw, Struct, json

from replay.ingest.intake import FileIntake
from replay.ingest.transcripts.conversation import Conversation, identity_of, session_name, typed_text
from replay.ingest.transcripts.reader import Count, TranscriptReader
from replay.model.call import Writer
from replay.model.jsontext import Json, as_dict, as_text, dig, parse_or_none
from replay.model.usage import Usage
from replay.providers.anthropic import is_claude

_PI = Writer(
    name="pi",
    to_record="start `replay proxy --to URL`, and make it your provider's baseUrl in ~/.pi/agent/models.json",
    compact_command="/compact",
    to_lengthen="set PI_CACHE_RETENTION=long",
)


class _Usage(Struct, gc=False, rename="camel"):
    input: Count = None
    output: Count = None
    cache_read: Count = None
    cache_write: Count = None
    cache_write1h: Count = None


class _Message(Struct, gc=False):
    role: Json = None
    content: Raw = Raw(b"null")
    model: Json = None
    usage: _Usage | None = None
    timestamp: Json = None


class _Entry(Struct, gc=False, rename="camel"):
    type: str = ""
    id: str | None = None
    parent_id: str | None = None
    timestamp: Json = None
    cwd: Json = None
    thinking_level: Json = None
    message: _Message | str | None = None


class PiReader(TranscriptReader[_Entry]):
    title = "pi"
    decoder = json.Decoder(_Entry)

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._conversation = Conversation(file, _PI)
        self._header = _Entry(id=file.source)
        self._calls_before: dict[str | None, str] = {}
        self._session = self._prompt = ""
        self._clock = 0.0

    @staticmethod
    def recognises(record: Json) -> bool:
        fields = as_dict(record)
        is_header = fields.get("type") == "session" and fields.keys() >= {"id", "cwd", "timestamp"}
        return is_header or (fields.get("type") == "message" and dig(fields, "message.usage.cacheRead") is not None)

    def take(self, number: int | None, record: _Entry) -> None:
        conversation, message = self._conversation, record.message
        conversation.latest = self._calls_before.get(record.parent_id, conversation.latest)
        conversation.effort = as_text(record.thinking_level) or conversation.effort
        if type(message) is _Message:
            conversation.quote(message.role, message.content)
        if record.type == "session":
            self._header = record
        elif record.type == "compaction":
            conversation.note("compaction")
        elif type(message) is _Message and message.role == "user":
            conversation.note("prompt")
            self._prompt = self._prompt or typed_text(parse_or_none(bytes(message.content)))
        elif type(message) is _Message and message.role == "assistant" and message.usage:
            self._replied(number, record, message, message.usage)
        if record.id:
            self._calls_before[record.id] = conversation.latest

    def _replied(self, number: int | None, entry: _Entry, message: _Message, counts: _Usage) -> None:
        model, read, write = as_text(message.model), counts.cache_read or 0, counts.cache_write or 0
        if not (total := (counts.input or 0) + read + write):  # It was aborted, or failed.
            return
        # pi writes a zero for providers that count no writes.
        written = write if write or is_claude(model) else None
        usage = Usage(total, read, written, counts.output or 0, counts.cache_write1h or 0)
        started, ended = (self.file.time(number, "timestamp", each.timestamp) for each in (message, entry))
        if started is not None:  # Its times are not always in order.
            started = self._clock = max(started, self._clock)
        header = self._header
        self._session = self._session or session_name(as_text(header.cwd), self._prompt, header.id or "")
        self._conversation.add(
            self._session, identity_of(message.timestamp, usage), number, model, usage, started, ended
        )
