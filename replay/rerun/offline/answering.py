"""Answers model calls from a recording, and records them as new sessions. It has no way to reach a provider."""

import asyncio
import os
import time

from replay.analysis.stages import JudgedCall
from replay.model.body import Body
from replay.model.dialect import Dialect, WritableDialect
from replay.model.jsontext import JsonObject, as_dict, as_text, dumps, parse_or_none
from replay.providers.common.encodings import Decoder
from replay.providers.common.streams import restream, wants_stream
from replay.providers.registry import DIALECTS, USAGE_FIELDS, asks_a_model, dialect_at, dialect_of
from replay.record.naming import UNNAMED_PREFIX, Names
from replay.record.proxy.asgi import Exchange, RefusedError
from replay.record.proxy.client_names import client_names
from replay.record.proxy.upstream import Upstream
from replay.record.recorder import Recording
from replay.record.run.shared_privacy import RunRecorder
from replay.rerun.offline.diverting import HEADER
from replay.rerun.offline.placeholders import Placeholder, harm_of, placeholder_in
from replay.rerun.offline.replies import NoReplyError, Replies

# What the provider said of the old request's cache, which is not true of the new one.
_STALE_FIELDS = USAGE_FIELDS.union(*(dialect.cache_report_fields for dialect in DIALECTS))

_LANES_HELD = 3  # Each costs up to a second.


class Answerer:
    def __init__(self, replies: Replies, upstreams: dict[int, Upstream], recorder: RunRecorder) -> None:
        self._replies = replies
        self._upstreams = upstreams
        self._recorder = recorder
        self._suffix = f"rerun-{time.strftime('%H%M%S')}-{os.urandom(2).hex()}"
        self._held: set[str] = set()
        self.stop_reason = ""
        """Why no more calls are answered."""
        self.placeholders_given: dict[str, Placeholder] = {}
        """By recorded call, a placeholder that the program got outside any tool call."""

    async def __call__(self, exchange: Exchange) -> None:
        diverted = as_dict(parse_or_none(exchange.header.get(HEADER, "")))
        url, body = as_text(diverted.get("url")) or self._url(exchange), await _whole_body(exchange)
        request, recorder = Body(body), self._recorder.in_force()
        is_call = exchange.method == "POST" and dialect_at(url) and asks_a_model(url, body)
        if not is_call or (dialect := dialect_of(url, request)) is None:
            place = recorder.folder.masker.text(url.partition("?")[0])
            raise RefusedError(404, f"{exchange.method} {place} was not sent: recordings hold no reply of this kind")
        streams = wants_stream(request.outline(), url)
        if streams and not isinstance(dialect, WritableDialect):
            raise RefusedError(400, f"replay cannot write a stream in the {dialect.name} format: ask for a whole reply")
        names = Names(*(as_text(diverted.get(field)) for field in Names._fields))
        names = names.filled_from(client_names(exchange.header, body))
        names = names.filled_from(Names(session=f"{UNNAMED_PREFIX}{diverted.get('process') or os.getpid()}"))
        headers = [pair for pair in exchange.headers if pair[0] != "content-encoding"]
        recording = recorder.begin(url, headers, body, names.set_apart(self._suffix))
        try:
            judged, reply = self._next_reply(names, dialect, request)
        except RefusedError as refusal:
            _record_reply(recording, refusal.status, {}, refusal.body())
            raise
        await self._let_clocks_tick(judged.lane)
        status = judged.call.outcome.status or 200
        _record_reply(recording, status, judged.call.outcome.headers, dumps(_without_usage(reply)))
        if status < 300 and streams and isinstance(dialect, WritableDialect):
            kind, chunks = restream(dialect, reply, url)
            await exchange.begin(status, [(b"content-type", kind.encode())])
            await exchange.write(b"".join(chunks), last=True)
        else:
            await exchange.answer(status, dumps(reply))

    async def _let_clocks_tick(self, lane: str) -> None:
        """Offline calls are milliseconds apart, so a clock in the prompt would seem to be mended."""
        if lane not in self._held and len(self._held) < _LANES_HELD:
            self._held.add(lane)
            await asyncio.sleep(1.01 - time.time() % 1)

    def _next_reply(self, names: Names, dialect: Dialect, request: Body) -> tuple[JudgedCall, JsonObject]:
        if self.stop_reason:
            raise RefusedError(400, self.stop_reason)
        try:
            judged = self._replies.take(names, dialect, request)
            reply = _reply_of(judged)
        except NoReplyError as error:
            caller = self._recorder.in_force().folder.masker.text(names.session)
            raise RefusedError(400, f"a call of {caller} has no recorded reply: {error}") from None
        if placeholder := placeholder_in(reply):
            if harm := harm_of(reply):
                self.stop_reason = f"the rerun stopped at {judged.id}: {harm}. No later call is answered."
                raise RefusedError(400, self.stop_reason)
            if (judged.call.outcome.status or 200) < 300:
                self.placeholders_given[judged.id] = placeholder
        return judged, reply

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


def _record_reply(recording: Recording | None, status: int, headers: dict[str, str], reply: bytes) -> None:
    if recording:
        recording.reply_began(status, headers.items())
        recording.chunk(reply)
        recording.end()


def _reply_of(judged: JudgedCall) -> JsonObject:
    if reply := as_dict(judged.call.reply.value() if judged.call.reply else None):
        return judged.call.in_own_format(reply)
    if judged.reply.error:  # The log has only the text of the provider's refusal.
        return {"error": judged.reply.error}
    raise NoReplyError(f"the nearest is {judged.id}, which got none ({judged.failure or 'it was not logged'})")


def _without_usage(reply: JsonObject) -> JsonObject:
    kept = {name: value for name, value in reply.items() if name not in _STALE_FIELDS}
    if "timings" in reply:  # llama.cpp's counts. The field itself tells which kind of cache to predict for.
        kept["timings"] = {}
    if type(kept.get("response")) is dict:
        kept["response"] = _without_usage(kept["response"])
    return kept
