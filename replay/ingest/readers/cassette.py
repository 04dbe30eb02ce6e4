"""vcrpy cassettes, in YAML or JSON."""

from replay.ingest.readers.base import DocumentReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.ingest.readers.values import lowered
from replay.model.jsontext import Json, JsonObject, as_dict, as_text, dig, dumps


class CassetteReader(DocumentReader):
    title = "vcrpy cassettes"

    @staticmethod
    def recognises(document: Json) -> bool:
        return type(dig(document, "interactions")) is list

    def read(self, document: Json) -> None:
        self.each(document["interactions"], self._interaction)

    def _interaction(self, interaction: Json) -> None:
        request, response = as_dict(dig(interaction, "request")), as_dict(dig(interaction, "response"))
        LoggedExchange(
            url=as_text(request.get("uri")).strip(),
            method=request.get("method"),
            request_headers=request.get("headers"),
            request=_body(request),
            status=response.get("status_code") or dig(response, "status.code"),
            reply_headers=response.get("headers"),
            reply=_body(response),
            # The only time that a cassette has. It is a little later than the start.
            started=self.file.time(None, "Date", lowered(response.get("headers")).get("date")),
        ).add_to(self.file)


def _body(message: JsonObject) -> str | bytes | None:
    """`content` is the layout for httpx, and `parsed_body` that of Pydantic AI's serializer."""
    body = message.get("parsed_body") or message.get("content") or message.get("body")
    if type(body) is dict and "string" in body:
        body = body["string"]
    if body is None or isinstance(body, (str, bytes)):
        return body
    try:
        return dumps(body)
    except TypeError as error:
        raise ValueError(f"a parsed body is not JSON ({error})") from None
