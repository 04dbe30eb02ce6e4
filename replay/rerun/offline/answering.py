"""Answers model calls from a recording, and records them as new sessions. It has no way to reach a provider."""

import os
import time
from pathlib import Path

from replay.analysis.node import Node
from replay.dialects import marks
from replay.dialects.body import Body
from replay.dialects.jsontext import JsonObject, as_dict, as_text, dumps, parse_or_none
from replay.dialects.registry import asks_a_model, dialect_at, dialect_of
from replay.dialects.streams import restream, wants_stream
from replay.record.hook import masker_for
from replay.record.naming import UNNAMED_PREFIX, Names
from replay.record.proxy.asgi import Exchange, RefusedError
from replay.record.proxy.client_names import client_names
from replay.record.proxy.upstream import Upstream
from replay.record.recorder import Recorder, Recording
from replay.rerun.offline.diverting import HEADER
from replay.rerun.offline.replies import NoReplyError, Replies
from replay.store.encodings import Decoder

# What the provider said of the old request's cache.
_VERDICTS = (
    *("usage", "usageMetadata", "x_groq", "amazon-bedrock-invocationMetrics"),
    *("diagnostics", "prompt_cache_diagnostics", "input_transformations"),
)


class Answerer:
    def __init__(self, replies: Replies, upstreams: dict[int, Upstream], folder: Path, *, masks: bool) -> None:
        self._replies = replies
        self._upstreams = upstreams
        self._folder = folder
        self._masks = masks
        self._recorders: dict[bytes, Recorder] = {}
        self._mark = f"rerun-{time.strftime('%H%M%S')}-{os.urandom(2).hex()}"

    async def __call__(self, exchange: Exchange) -> None:
        diverted = as_dict(parse_or_none(exchange.header.get(HEADER, "")))
        url, body = as_text(diverted.get("url")) or self._url(exchange), await _whole_body(exchange)
        request, recorder = (
            Body(body),
            self._recorder(diverted.get("mask") or self._masks, bool(diverted.get("hashes_only"))),
        )
        is_call = exchange.method == "POST" and dialect_at(url) and asks_a_model(url, body)
        if not is_call or (dialect := dialect_of(url, request)) is None:
            place = recorder.folder.masker.text(url.partition("?")[0])
            raise RefusedError(404, f"{exchange.method} {place} was not sent: recordings hold no reply of this kind")
        names = Names(*(as_text(diverted.get(field)) for field in Names._fields))
        names = names.over(client_names(exchange.header, body))
        session = names.session or f"{UNNAMED_PREFIX}{diverted.get('process') or os.getpid()}"
        names = names._replace(session=session)
        headers = [pair for pair in exchange.headers if pair[0] != "content-encoding"]
        recording = recorder.begin(url, headers, body, names.set_apart(self._mark))
        try:
            node = self._replies.take(names, dialect, request)
            status, reply = _reply_of(node)
        except NoReplyError as error:
            caller = recorder.folder.masker.text(session)
            refusal = RefusedError(400, f"a call of {caller} has no recorded reply: {error}")
            _finish(recording, refusal.status, {}, refusal.body())
            raise refusal from None
        _finish(recording, status, node.call.outcome.headers, dumps(_without_usage(reply)))
        if status >= 300 or not wants_stream(request.outline(), url):
            await exchange.answer(status, dumps(reply))
            return
        kind, chunks = restream(dialect, reply, url)
        await exchange.begin(status, [(b"content-type", kind.encode())])
        await exchange.write(b"".join(chunks), last=True)

    def _recorder(self, mask: bool | list[str], hashes_only: bool) -> Recorder:
        if (key := dumps((mask, hashes_only))) not in self._recorders:
            masker = masker_for(mask, hashes_only)
            self._recorders[key] = Recorder(self._folder, masker=masker, quotes_errors=not hashes_only)
        return self._recorders[key]

    def _url(self, exchange: Exchange) -> str:
        upstream = self._upstreams.get(exchange.port)
        return upstream.url_for(exchange.target) if upstream else exchange.target


async def _whole_body(exchange: Exchange) -> bytes:
    decoder = Decoder(exchange.header.get("content-encoding", ""))
    try:
        while not exchange.body_ended:
            decoder.feed(await exchange.read())
        return decoder.finish()
    except ValueError as error:
        raise RefusedError(400, f"the request cannot be read: {error}") from error


def _finish(recording: Recording | None, status: int, headers: dict[str, str], reply: bytes) -> None:
    if recording:
        recording.reply_began(status, headers.items())
        recording.chunk(reply)
        recording.end()


def _reply_of(node: Node) -> tuple[int, JsonObject]:
    call = node.call
    raw = call.reply.raw() if call.reply else b""
    if not (reply := as_dict(parse_or_none(raw))):
        raise NoReplyError(f"the nearest is {node.report.id}, which got none ({node.failure or 'it was not logged'})")
    if marks.pattern(marks.HIDDEN).search(raw.decode(errors="replace")):
        raise NoReplyError(f"the nearest is {node.report.id}, which was recorded without its text")
    return call.outcome.status or 200, reply


def _without_usage(reply: JsonObject) -> JsonObject:
    kept = {name: value for name, value in reply.items() if name not in _VERDICTS}
    if "timings" in kept:  # llama.cpp's counts. The field itself tells which kind of cache to predict for.
        kept["timings"] = {}
    if type(kept.get("response")) is dict:
        kept["response"] = _without_usage(kept["response"])
    return kept
