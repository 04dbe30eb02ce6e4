"""Gemini CLI's chats: one document, or in newer releases one message a line, written again whenever it changes."""

import re
from pathlib import Path

from msgspec import json

from replay.ingest.intake import FileIntake
from replay.ingest.transcripts.conversation import SUB_AGENT, Conversation, identity_of, session_name, typed_text
from replay.ingest.transcripts.reader import TranscriptReader
from replay.model.call import Writer
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig
from replay.model.usage import Usage, first_count

_GEMINI_CLI = Writer(name="Gemini CLI", to_record="start it with `replay run -- gemini`", compact_command="/compress")


class GeminiCliReader(TranscriptReader[Json]):
    title = "Gemini CLI"
    decoder = json.Decoder()

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._conversation = Conversation(file, _GEMINI_CLI)
        self._identity = self._session = self._prompt = ""
        self._before: dict[str, tuple[str, float | None]] = {}
        """By a message's id, the latest call and the time when it first appeared."""
        self._counted: set[str] = set()
        self._clock: float | None = None

    @staticmethod
    def recognises(record: Json) -> bool:
        return as_dict(record).keys() >= {"sessionId", "projectHash"}

    @staticmethod
    def is_attachment(path: Path) -> bool:
        return ".gemini/tmp/" in (name := path.as_posix()) and "/chats/" not in name

    def take(self, number: int | None, record: Json) -> None:
        record = as_dict(record)
        if self.recognises(record) and not self._identity:
            self._identity = as_text(record["sessionId"])
            self._conversation = Conversation(
                self.file, _GEMINI_CLI, SUB_AGENT if record.get("kind") == "subagent" else ""
            )
        if dig(record, "$set.sessionId"):
            self._conversation.note("resume")
        if "$rewindTo" in record:
            self._conversation.latest = self._before.get(as_text(record["$rewindTo"]), ("", None))[0]
        for message in map(as_dict, as_list(record.get("messages") or dig(record, "$set.messages")) or [record]):
            if name := as_text(message.get("id")):
                self._message(number, name, message)

    def _message(self, number: int | None, name: str, message: JsonObject) -> None:
        written = self.file.time(number, "timestamp", message.get("timestamp"))
        if message.get("type") == "user" and name not in self._before and (text := typed_text(message.get("content"))):
            self._conversation.note("prompt")
            self._prompt = self._prompt or text
        if name not in self._before:
            self._conversation.quote(message.get("type"), message.get("content"))
        started = self._before.setdefault(name, (self._conversation.latest, self._clock or written))[1]
        tokens = message.get("tokens")
        if name not in self._counted and (total := first_count(tokens, "input")):
            self._counted.add(name)
            read, output, thought = (first_count(tokens, each) or 0 for each in ("cached", "output", "thoughts"))
            usage = Usage(total, read, None, output + thought, 0, thought)
            self._session = self._session or session_name(self._project(), self._prompt, self._identity)
            model = as_text(message.get("model"))
            self._conversation.add(self._session, identity_of(name, total), number, model, usage, started, written)
        self._conversation.quote("assistant", message.get("toolCalls"), self._conversation.latest)
        # The next request starts when the last tool has answered.
        tools = (
            self.file.time(number, "timestamp", dig(each, "timestamp")) for each in as_list(message.get("toolCalls"))
        )
        self._clock = max(filter(None, (self._clock, written, *tools)), default=None)

    def _project(self) -> str:
        """Only the folder above `chats` tells, and older releases name that by a hash."""
        folder = next((each.parent.name for each in Path(self.file.source).parents if each.name == "chats"), "")
        return "gemini" if re.fullmatch(r"[0-9a-f]{64}|", folder) else folder
