"""Request bodies with nothing around them. They have no replies, so their verdicts are predicted."""

from pathlib import Path

from msgspec.structs import replace

from replay.ingest.intake import FileIntake
from replay.ingest.names import unpacked_name
from replay.ingest.readers.base import LineReader
from replay.model.call import Envelope, Outcome
from replay.model.jsontext import Json, as_dict, as_list, as_text, dig, loads

# What a record about a call has, and no request. In lower case, without underscores.
_OF_A_RECORD = frozenset(
    {
        *("id", "uuid", "customid", "runid", "traceid", "spanid", "instanceid", "projecthash", "runtype", "calltype"),
        *("output", "outputs", "response", "result", "choices", "completion", "usage", "usagedetails", "cost"),
        *("info", "steps", "trajectory", "trajectoryformat", "starttime", "createdat", "timestamp", "ts"),
        *("encodingformat", "dimensions", "voice"),  # Embeddings and speech have a `model` and an `input` too.
    }
)
# Where the model is in the URL, these tell a request from a conversation in a data set.
_SETTINGS = (
    *("modelId", "anthropic_version", "inferenceConfig", "toolConfig"),
    *("max_tokens", "max_completion_tokens", "temperature", "stream"),
)


class BareReader(LineReader):
    title = "bare request bodies"
    rank = 9  # Last, since many records have `messages`.

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        path = Path(file.source)
        # A folder with a file for each request is one conversation.
        is_one_of_many = file.in_folder and unpacked_name(path.name).lower().endswith(".json")
        self._session = file.intake.names.of(path.parent) if is_one_of_many else ""
        self._has_fed = False

    @staticmethod
    def recognises(record: Json) -> bool:
        body = as_dict(record)
        if body.keys().isdisjoint(("messages", "contents", "input")):
            return False
        if not _OF_A_RECORD.isdisjoint(key.lower().replace("_", "") for key in body):
            return False
        model = as_text(body.get("model"))
        if messages := as_list(body.get("messages")):
            return "role" in as_dict(messages[0]) and (bool(model) or not body.keys().isdisjoint(_SETTINGS))
        if contents := as_list(body.get("contents")):
            return "parts" in as_dict(contents[0]) and (bool(model) or dig(contents[-1], "role") != "model")
        is_other_task = "embed" in model or "moderation" in model
        return bool(model) and not is_other_task and type(body.get("input")) in (str, list)

    def feed(self, number: int | None, line: bytes) -> None:
        if not self.recognises(loads(line)):
            raise ValueError("it is not the body of a request")
        if self._has_fed and self._session:
            self._take_own_session()
        self._has_fed = True
        request = self.file.request(line.strip())
        self.file.add(
            request=request, reply=None, envelope=Envelope(), outcome=Outcome(), session=self._session, line=number
        )

    def _take_own_session(self) -> None:
        """A second body shows that the file is a log by itself."""
        calls, self._session = self.file.intake.calls, ""
        for at in reversed(range(len(calls))):
            if calls[at].source == self.file.source:
                calls[at] = replace(calls[at], session=self.file.default_session)
                return
