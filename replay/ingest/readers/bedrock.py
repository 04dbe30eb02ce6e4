"""Bedrock's model invocation logs, as S3 and CloudWatch deliver them."""

import re
from pathlib import Path
from urllib.parse import quote

from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import DocumentReader, LineReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.ingest.readers.values import amount
from replay.model.call import Reported
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, loads, parse_or_none
from replay.model.usage import Usage
from replay.providers.common.encodings import decoded
from replay.providers.common.streams import assemble_events
from replay.providers.converse import converse_usage

_ACTIONS = {
    "converse": "converse",
    "conversestream": "converse-stream",
    "invokemodel": "invoke",
    "invokemodelwithresponsestream": "invoke-with-response-stream",
}
_STATUSES = {"ThrottlingException": 429, "AccessDeniedException": 403, "ValidationException": 400}
_SESSION_KEYS = ("session", "sessionid", "conversationid", "threadid")
_BODY_FILE = r"[\w-]+_(?:in|out)put\.json\.gz"


class BedrockReader(LineReader):
    title = "Bedrock invocation logs"
    rank = 1
    reads_sessions_apart = True

    @staticmethod
    def recognises(record: Json) -> bool:
        return dig(record, "schemaType") == "ModelInvocationLog" or as_dict(record).keys() >= {"modelId", "operation"}

    @staticmethod
    def is_attachment(path: Path) -> bool:
        """Bodies over 100 KB lie in `data/`, beside the log that refers to them."""
        return re.fullmatch(_BODY_FILE, path.name) is not None and path.parent.name == "data"

    def feed(self, number: int | None, line: bytes) -> None:
        _add(self.file, number, loads(line))


class CloudWatchReader(DocumentReader):
    """What `aws logs` prints, what a subscription delivers, and what Logs Insights exports."""

    title = BedrockReader.title
    rank = 1

    @staticmethod
    def recognises(document: Json) -> bool:
        control = dig(document, "messageType") == "CONTROL_MESSAGE"
        return control or any(BedrockReader.recognises(_record(event)) for event in _events(document)[:20])

    def read(self, document: Json) -> None:
        self.each(_events(document), self._event)

    def _event(self, event: Json) -> None:
        if type(record := _record(event)) is dict:
            _add(self.file, None, record)
        elif record.startswith("{"):
            raise ValueError("its message is cut off, or is not valid JSON")
        else:  # AWS tests its access with a line of text.
            self.file.intake.other_entries += 1


def _events(document: Json) -> list[Json]:
    return as_list(dig(document, "events") or dig(document, "logEvents") or dig(document, "results") or document)


def _record(event: Json) -> Json:
    """An event's message: an object, or else text."""
    columns = {as_text(dig(column, "field")): dig(column, "value") for column in as_list(event)}
    message = dig(event, "message") or dig(columns or event, "@message")
    return as_dict(message) or as_dict(parse_or_none(as_text(message))) or as_text(message)


def _add(file: FileIntake, line: int | None, record: Json) -> None:
    if not BedrockReader.recognises(record):
        raise ValueError("it is not a Bedrock invocation record")
    operation = as_text(record.get("operation")).strip().lower() or "invokemodel"
    if operation not in _ACTIONS:
        file.intake.other_entries += 1
        return
    failure = as_text(record.get("errorCode"))
    if (request := _body(file, record, "input")) is None:
        raise ValueError(_why_no_body(record))
    reply = {} if failure else _reply(file, record)
    model, region = as_text(record.get("modelId")).encode(errors="replace"), as_text(record.get("region"))
    timings = as_dict(reply.get("amazon-bedrock-invocationMetrics"))
    LoggedExchange(
        url=f"https://bedrock-runtime.{region}.amazonaws.com/model/{quote(model, safe='')}/{_ACTIONS[operation]}",
        request=request,
        status=_STATUSES.get(failure, 500) if failure else 200,
        reply_headers={"x-amzn-requestid": record.get("requestId")},
        reply=reply or None,
        reported=Reported(error=failure) if failure else Reported(usage=_usage(record)),
        started=file.time(line, "timestamp", record.get("timestamp")),
        first_byte_ms=amount(timings.get("firstByteLatency")),
        session=_session(file, record),
    ).add_to(file, line)


def _body(file: FileIntake, record: JsonObject, side: str) -> Json:
    if (body := dig(record, f"{side}.{side}BodyJson")) is not None:
        return body
    path = Path(file.source).parent / "data" / as_text(dig(record, f"{side}.{side}BodyS3Path")).rpartition("/")[2]
    if not BedrockReader.is_attachment(path) or not path.is_file():
        return None
    try:
        body = parse_or_none(decoded(path.read_bytes(), "gzip"))
    except OSError as error:
        raise ValueError(f"cannot read its body in {path}: {error.strerror}") from None
    if body is None and side == "input":
        raise ValueError(f"its request in {path} is cut off, or is not JSON")
    return body


def _why_no_body(record: JsonObject) -> str:
    if place := as_text(dig(record, "input.inputBodyS3Path")):
        return f"its request is only in S3; copy {place[:300]} into a folder `data` beside this file"
    if failure := as_text(record.get("errorCode")):
        return f"it failed with {failure[:60]}, and its request was not logged"
    return "its request was not logged; turn on text delivery, and an S3 location for bodies over 100 KB"


def _reply(file: FileIntake, record: JsonObject) -> JsonObject:
    """A stream is logged as the list of its events."""
    body = _body(file, record, "output")
    body = parse_or_none(body) if type(body) is str else body
    return as_dict(assemble_events(list(map(as_dict, body))) if type(body) is list else body)


def _usage(record: JsonObject) -> Usage | None:
    """A record has its own counts, even without a reply's body. They mean what Converse's do."""
    sent = as_dict(record.get("input"))
    return converse_usage(
        {
            "inputTokens": sent.get("inputTokenCount"),
            "cacheReadInputTokens": sent.get("cacheReadInputTokenCount"),
            "cacheWriteInputTokens": sent.get("cacheWriteInputTokenCount"),
            "outputTokens": dig(record, "output.outputTokenCount"),
        }
    )


def _session(file: FileIntake, record: JsonObject) -> str:
    named = {re.sub(r"[-_]", "", key.lower()): value for key, value in as_dict(record.get("requestMetadata")).items()}
    # S3 cuts the log into a file every few minutes, and names each by its time.
    delivered = "bedrock" if re.match(r"\d{8}T\d{6,9}Z_", file.stem) else ""
    return next((name for key in _SESSION_KEYS if (name := as_text(named.get(key)))), delivered)
