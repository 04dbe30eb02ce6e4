"""Answers model calls from a recording, and records them as new sessions. It has no way to reach a provider."""

import os
import time

from replay.analysis.stages import JudgedCall
from replay.model import placeholders
from replay.model.body import Body
from replay.model.dialect import Dialect
from replay.model.jsontext import JsonObject, as_dict, as_text, dumps, parse_or_none
from replay.providers.registry import asks_a_model, dialect_at, dialect_of
from replay.providers.streams import restream, wants_stream
from replay.record.naming import UNNAMED_PREFIX, Names
from replay.record.proxy.asgi import Exchange, RefusedError
from replay.record.proxy.client_names import client_names
from replay.record.proxy.upstream import Upstream
from replay.record.recorder import Recording
from replay.record.run.wishes import RunRecorder
from replay.regex import compiled
from replay.rerun.offline.diverting import HEADER
from replay.rerun.offline.placeholders import Placeholder, placeholder_in, spoiled_tool_call
from replay.rerun.offline.replies import NoReplyError, Replies
from replay.store.encodings import Decoder

# What the provider said of the old request's cache.
_VERDICTS = (
    *("usage", "usageMetadata", "x_groq", "amazon-bedrock-invocationMetrics"),
    *("diagnostics", "prompt_cache_diagnostics", "input_transformations"),
)


class Answerer:
    def __init__(self, replies: Replies, upstreams: dict[int, Upstream], recorder: RunRecorder) -> None:
        self._replies = replies
        self._upstreams = upstreams
        self._recorder = recorder
        self._mark = f"rerun-{time.strftime('%H%M%S')}-{os.urandom(2).hex()}"
        self.stopped = ""
        """Why no more calls are answered."""
        self.inexact: dict[str, Placeholder] = {}
        """By recorded call, a placeholder that the program got outside any tool call."""

    async def __call__(self, exchange: Exchange) -> None:
        diverted = as_dict(parse_or_none(exchange.header.get(HEADER, "")))
        url, body = as_text(diverted.get("url")) or self._url(exchange), await _whole_body(exchange)
        request, recorder = Body(body), self._recorder.in_force()
        is_call = exchange.method == "POST" and dialect_at(url) and asks_a_model(url, body)
        if not is_call or (dialect := dialect_of(url, request)) is None:
            place = recorder.folder.masker.text(url.partition("?")[0])
            raise RefusedError(404, f"{exchange.method} {place} was not sent: recordings hold no reply of this kind")
        names = Names(*(as_text(diverted.get(field)) for field in Names._fields))
        names = names.filled_from(client_names(exchange.header, body))
        session = names.session or f"{UNNAMED_PREFIX}{diverted.get('process') or os.getpid()}"
        names = names._replace(session=session)
        headers = [pair for pair in exchange.headers if pair[0] != "content-encoding"]
        recording = recorder.begin(url, headers, body, names.set_apart(self._mark))
        try:
            node, reply = self._next_reply(names, dialect, request)
        except RefusedError as refusal:
            _finish(recording, refusal.status, {}, refusal.body())
            raise
        status = node.call.outcome.status or 200
        _finish(recording, status, node.call.outcome.headers, dumps(_without_usage(reply)))
        if status >= 300 or not wants_stream(request.outline(), url):
            await exchange.answer(status, dumps(reply))
            return
        kind, chunks = restream(dialect, reply, url)
        await exchange.begin(status, [(b"content-type", kind.encode())])
        await exchange.write(b"".join(chunks), last=True)

    def _next_reply(self, names: Names, dialect: Dialect, request: Body) -> tuple[JudgedCall, JsonObject]:
        if self.stopped:
            raise RefusedError(400, self.stopped)
        try:
            node = self._replies.take(names, dialect, request)
            reply = _reply_of(node)
        except NoReplyError as error:
            caller = self._recorder.in_force().folder.masker.text(names.session)
            raise RefusedError(400, f"a call of {caller} has no recorded reply: {error}") from None
        if placeholder := placeholder_in(reply):
            if harm := _harm_of(reply):
                self.stopped = f"the rerun stopped at {node.report.id}: {harm}. No later call is answered."
                raise RefusedError(400, self.stopped)
            if (node.call.outcome.status or 200) < 300:
                self.inexact[node.report.id] = placeholder
        return node, reply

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


def _reply_of(node: JudgedCall) -> JsonObject:
    if not (reply := as_dict(node.call.reply.value() if node.call.reply else None)):
        raise NoReplyError(f"the nearest is {node.report.id}, which got none ({node.failure or 'it was not logged'})")
    return reply


def _harm_of(reply: JsonObject) -> str:
    """Why the program must not get this reply, if it must not."""
    if spoiled := spoiled_tool_call(reply):
        return f"its reply calls the tool {spoiled[0]} with {spoiled[1]}, and the real tool would act on that"
    is_hidden = compiled(placeholders.HIDDEN).search(dumps(reply).decode(errors="replace"))
    return "its reply was recorded without its text" if is_hidden else ""


def _without_usage(reply: JsonObject) -> JsonObject:
    kept = {name: value for name, value in reply.items() if name not in _VERDICTS}
    if "timings" in kept:  # llama.cpp's counts. The field itself tells which kind of cache to predict for.
        kept["timings"] = {}
    if type(kept.get("response")) is dict:
        kept["response"] = _without_usage(kept["response"])
    return kept
