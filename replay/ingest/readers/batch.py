"""The input and results files of OpenAI's and Anthropic's batches. `replay.ingest.batches` makes calls of them."""

from replay.ingest.intake import BatchFile, BatchResult, FileIntake
from replay.ingest.readers.base import DocumentReader, LineReader
from replay.ingest.readers.values import encoded, integer
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, dumps, loads


class BatchReader(LineReader):
    title = "OpenAI and Anthropic batches"

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._batch = BatchFile(file.source, file.default_session)
        file.intake.batches.append(self._batch)

    @staticmethod
    def recognises(record: Json) -> bool:
        return "custom_id" in as_dict(record) and bool(_request(record) or _is_result(record))

    def feed(self, number: int | None, line: bytes) -> None:
        if not self.recognises(record := loads(line)):
            raise ValueError("it is no request or result of a batch")
        name, body = str(record["custom_id"]), _request(record)
        if name in (self._batch.requests if body else self._batch.results):
            raise ValueError(f"its custom_id {name[:64]!r} was used before")
        if body:
            url = "/v1/messages" if "params" in record else as_text(record.get("url")).strip()
            self._batch.requests[name] = number, url, self.file.request(dumps(body))
        if _is_result(record):
            self._batch.results[name] = self._result(record)

    def _result(self, record: JsonObject) -> BatchResult:
        if (kind := as_text(dig(record, "result.type"))) == "succeeded":
            return BatchResult(self.file.reply(encoded(dig(record, "result.message"))), 200, "")
        if kind:
            error = dig(record, "result.error.error") or dig(record, "result.error")
            return BatchResult(None, None, as_text(dig(error, "message")) or f"the batch's request {kind[:20]}")
        error = record.get("error")
        told = as_text(dig(error, "message") or dig(error, "code") or error)
        reply = self.file.reply(encoded(dig(record, "response.body")))
        return BatchResult(reply, integer(dig(record, "response.status_code")), told)


class BatchBodyReader(DocumentReader):
    """The body of the request that creates a batch at Anthropic."""

    title = BatchReader.title

    @staticmethod
    def recognises(document: Json) -> bool:
        return any(map(BatchReader.recognises, as_list(dig(document, "requests"))[:20]))

    def read(self, document: Json) -> None:
        reader = BatchReader(self.file)
        self.each(document["requests"], lambda request: reader.feed(None, dumps(request)))


def _request(record: JsonObject) -> JsonObject:
    return as_dict(record.get("params") or record.get("body"))


def _is_result(record: JsonObject) -> bool:
    return bool(dig(record, "result.type") or dig(record, "response.body") or record.get("error"))
