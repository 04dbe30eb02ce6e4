"""Codex's rollouts. An older fork starts with a copy of its parent's lines, all stamped with the time of the fork."""

from msgspec import Raw, Struct, json

from replay.ingest.intake import FileIntake
from replay.ingest.transcripts.conversation import SUB_AGENT, Conversation, identity_of, session_name, typed_text
from replay.ingest.transcripts.reader import Count, TranscriptReader
from replay.model.call import Origin, Writer
from replay.model.jsontext import Json, as_dict, as_text, parse_or_none
from replay.model.usage import Usage

_CODEX = Writer(
    name="Codex",
    to_record="start `replay proxy --to https://api.openai.com`, and make it a model provider in ~/.codex/config.toml",
    compact_command="/compact",
    usual_lifetime_s=300,  # In public transcripts, 8% of calls miss before this and 68% after it.
)
_COPY_PAUSE_S = 1  # Copied lines are written in one go, and no model answers this fast.


class _Usage(Struct, frozen=True, gc=False):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None
    reasoning_output_tokens: Count = None


class _Info(Struct, gc=False):
    last_token_usage: _Usage | None = None


class _Payload(Struct, gc=False):
    type: Json = None
    id: Json = None
    forked_from_id: Json = None
    history_base: Json = None
    turn_id: Json = None
    cwd: Json = None
    cli_version: Json = None
    source: Json = None
    model: Json = None
    effort: Json = None
    role: Json = None
    content: Raw = Raw(b"null")
    name: Json = None
    arguments: Raw = Raw()
    input: Raw = Raw()
    output: Raw = Raw()
    info: _Info | None = None
    usage: _Usage | None = None


class _Line(Struct, gc=False):
    type: str = ""
    timestamp: Json = None
    payload: _Payload | None = None


class CodexReader(TranscriptReader[_Line]):
    title = "Codex"
    decoder = json.Decoder(_Line)

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._conversation = Conversation(file, _CODEX)
        self._own: _Payload | None = None
        """The file's first `session_meta`. Any later one was copied."""
        self._session = self._prompt = self._model = ""
        self._turn: Json = file.source
        self._counts: tuple[int | None, ...] = ()
        self._input_at: Json = None
        self._started: Json = None
        self._copied_until: float | None = None
        self._ended_in_words = False

    @staticmethod
    def recognises(record: Json) -> bool:
        fields = as_dict(record)
        kinds = ("session_meta", "turn_context", "event_msg", "response_item")
        return fields.get("type") in kinds and type(fields.get("payload")) is dict

    def take(self, number: int | None, record: _Line) -> None:
        if (payload := record.payload) is None:
            return
        if self._copied_until is not None:
            now = self.file.time(number, "timestamp", record.timestamp) or self._copied_until
            self._copied_until = now if now - self._copied_until < _COPY_PAUSE_S else None
        if record.type == "response_item":
            self._item(record, payload)
        elif usage := (payload.info.last_token_usage if payload.info else payload.usage):
            self._counted(number, record, usage)
        elif record.type == "turn_context":
            self._model, self._conversation.effort = as_text(payload.model), as_text(payload.effort)
            self._turn = payload.turn_id or self._turn
        elif record.type == "compacted":
            if self._ended_in_words:
                self._conversation.note_of_latest("summarising")
            self._conversation.note("compaction")
            self._input_at, self._started = record.timestamp, None
        elif payload.type == "task_started":
            self._input_at, self._started, self._ended_in_words = record.timestamp, None, False
        elif payload.type == "thread_rolled_back":
            self._conversation.latest = ""  # The file does not say which call it goes back to.
        elif record.type == "session_meta":
            self._opened(number, record, payload)

    def _opened(self, number: int | None, record: _Line, meta: _Payload) -> None:
        self._turn = meta.id or self._turn
        if self._own is None:
            self._own = meta
            self._conversation = Conversation(
                self.file, _CODEX, SUB_AGENT if "subagent" in as_dict(meta.source) else ""
            )
        if meta is self._own or meta.id == self._own.id:
            self._conversation.origin = Origin(release=as_text(meta.cli_version))
        if not self._counts and ((meta.forked_from_id and not meta.history_base) or meta.id != self._own.id):
            self._copied_until = self.file.time(number, "timestamp", record.timestamp)

    def _item(self, record: _Line, item: _Payload) -> None:
        self._ended_in_words = item.role == "assistant"
        if item.name:
            self._conversation.quote_call(item.name, item.arguments or item.input)
        else:
            self._conversation.quote(item.role, item.output or item.content)
        if item.role == "user":
            self._conversation.note("prompt")
            self._input_at, self._started = record.timestamp, None
            self._prompt = self._prompt or typed_text(parse_or_none(bytes(item.content)))
        elif item.role == "developer" or as_text(item.type).endswith("_output"):
            self._input_at = record.timestamp
        else:  # The count may be written only after the tools have run, so the start is noted at the first output.
            self._started = self._started or self._input_at

    def _counted(self, number: int | None, record: _Line, usage: _Usage) -> None:
        """Codex repeats a count unchanged, and newer releases write each in two kinds of line."""
        counts = (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens)
        if not usage.input_tokens or counts == self._counts:
            return
        own = self._own or _Payload()
        self._session = self._session or session_name(as_text(own.cwd), self._prompt, own.id or self.file.source)
        started = self.file.time(number, "timestamp", self._started or self._input_at or record.timestamp)
        self._counts, self._started = counts, None
        read, write = usage.cached_input_tokens, usage.cache_write_input_tokens or None
        used = Usage(usage.input_tokens, read, write, usage.output_tokens or 0, 0, usage.reasoning_output_tokens or 0)
        started = started if self._copied_until is None else None
        self._conversation.add(self._session, identity_of(self._turn, counts), number, self._model, used, started, None)
