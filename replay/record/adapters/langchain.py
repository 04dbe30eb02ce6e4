"""Wrappers that show what LangChain's response cache and rate limiter do. They change neither."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache
from langchain_core.rate_limiters import BaseRateLimiter
from xxhash import xxh3_64_intdigest

from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.personal import PERSONAL
from replay.model.call import Lookup
from replay.model.jsontext import Json, as_dict, as_list, dumps, parse_or_none
from replay.record import before_call
from replay.record.adapters.common import current_recorder

_MODEL = re.compile(r"""["']model(?:_name|_id)?["'][:,] ["']([^"']+)""")
_TOOLS = re.compile(r"\('(?:tools|functions)', (.*?)(?=\), \('\w+', |\)\]$)", re.DOTALL)
_ABOUT_PEOPLE = [pattern for pattern in PERSONAL if pattern.kind in ("email", "phone", "card")]
_MESSAGES_REMEMBERED = 20_000


def watch_cache(cache: BaseCache) -> BaseCache:
    """The same cache, with its hits and misses recorded while `replay.capture()` runs."""
    _require(cache, BaseCache)
    return cache if isinstance(cache, _WatchedCache) else _WatchedCache(cache)


def watch_limiter(limiter: BaseRateLimiter) -> BaseRateLimiter:
    """The same limiter, with each wait noted on the call that follows it."""
    _require(limiter, BaseRateLimiter)
    return limiter if isinstance(limiter, _WatchedLimiter) else _WatchedLimiter(limiter)


def _require(given: object, kind: type) -> None:
    if not isinstance(given, kind):
        raise TypeError(f"replay watches an instance of {kind.__name__}, not {given!r}")


class _Wrapper:
    """Passes everything else on to the object that it wraps."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("_inner", "_personal"):
            object.__setattr__(self, name, value)
        else:
            setattr(self._inner, name, value)

    def __len__(self) -> int:
        return len(self._inner)

    def __bool__(self) -> bool:
        return bool(self._inner)


class _WatchedCache(_Wrapper, BaseCache):
    def __init__(self, inner: BaseCache) -> None:
        super().__init__(inner)
        self._personal: dict[int, tuple[str, ...]] = {}

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return self._found(prompt, llm_string, time.time(), self._inner.lookup(prompt, llm_string))

    async def alookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return self._found(prompt, llm_string, time.time(), await self._inner.alookup(prompt, llm_string))

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        self._inner.update(prompt, llm_string, return_val)
        self._stored(prompt, llm_string, return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        await self._inner.aupdate(prompt, llm_string, return_val)
        self._stored(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        self._inner.clear(**kwargs)

    async def aclear(self, **kwargs: Any) -> None:
        await self._inner.aclear(**kwargs)

    def _found(
        self, prompt: str, llm_string: str, started: float, value: RETURN_VAL_TYPE | None
    ) -> RETURN_VAL_TYPE | None:
        pending = before_call.PendingLookup(started)
        if isinstance(value, list):  # LangChain's own test for a hit.
            self._record(prompt, llm_string, value, pending, hit=True)
        else:
            before_call.lookup.set(pending)
        return value

    def _stored(self, prompt: str, llm_string: str, value: RETURN_VAL_TYPE) -> None:
        """A miss is recorded only now, when its entry and the call that answered it are known."""
        pending = before_call.lookup.get() or before_call.PendingLookup(time.time())
        before_call.lookup.set(None)
        self._record(prompt, llm_string, value, pending, hit=False)

    def _record(
        self, prompt: str, llm_string: str, value: RETURN_VAL_TYPE, pending: before_call.PendingLookup, *, hit: bool
    ) -> None:
        if (recorder := current_recorder()) is None:
            return
        try:
            messages = [as_dict(each).get("kwargs", each) for each in as_list(parse_or_none(prompt))] or [prompt]
            model, tools = _MODEL.search(llm_string), _TOOLS.search(llm_string)
            body = {"model": model[1] if model else "", "llm_string": llm_string, "messages": messages}
            digest = recorder.folder.masker.key.digest
            facts = Lookup(
                hit=hit,
                entry=digest(_entry_text(value)),
                tools=digest(tools[1]) if tools else "",
                personal=self._personal_in(messages),
                answered_by=pending.answered_by,
            )
            recorder.record_lookup(dumps(body), pending.started, facts)
        except Exception as error:
            recorder.warn(error)

    def _personal_in(self, messages: list[Json]) -> list[str]:
        # Not an LRU cache: threads would need a lock, and a fork could copy it while it is held.
        if len(self._personal) > _MESSAGES_REMEMBERED:
            self._personal = {}
        kinds: set[str] = set()
        for content in (dumps(as_dict(each).get("content", each)) for each in messages):
            if (known := self._personal.get(key := xxh3_64_intdigest(content))) is None:
                finder = Masker(Key(b""), _ABOUT_PEOPLE)
                finder.json(content)
                known = self._personal[key] = tuple(finder.masked)
            kinds.update(known)
        return sorted(kinds)


class _WatchedLimiter(_Wrapper, BaseRateLimiter):
    def acquire(self, *, blocking: bool = True) -> bool:
        with _timed():
            return bool(self._inner.acquire(blocking=blocking))

    async def aacquire(self, *, blocking: bool = True) -> bool:
        with _timed():
            return bool(await self._inner.aacquire(blocking=blocking))


@contextmanager
def _timed() -> Iterator[None]:
    start = time.monotonic()
    yield
    end = time.monotonic()
    before_call.wait.set(before_call.Wait(end - start, end))


def _entry_text(value: RETURN_VAL_TYPE) -> str:
    """Names an entry by what it holds, since a semantic cache serves it under many keys."""
    messages = (getattr(generation, "message", None) for generation in value)
    identities = [(getattr(message, "id", None), getattr(message, "tool_calls", None)) for message in messages]
    return json.dumps([[generation.text for generation in value], identities], sort_keys=True, default=str)
