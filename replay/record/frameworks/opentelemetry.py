"""The current span, the spans around it, and baggage."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from replay.ingest.traces.name_keys import FIELDS, RANKS
from replay.record.adapters.patching import Patcher
from replay.record.frameworks.clues import NO_CLUES, Clues, clues_from

MODULE = "opentelemetry.context"
MOST_ENCLOSING = 64  # A task that keeps starting its successor makes a trace with no end.

_KEYS = frozenset(key for key, field in FIELDS.items() if field != "release")
_ENCLOSING = "_replay_enclosing"
_Attributes = Mapping[str, Any]


def adapt_sdk(sdk: ModuleType, patcher: Patcher) -> None:
    _link_spans(sdk.Tracer, patcher)


def adapt_api(trace: ModuleType, patcher: Patcher) -> None:
    """If the application's provider is not the global one, a framework's empty spans hide the application's."""
    _link_spans(trace.NoOpTracer, patcher)


def _link_spans(tracer: Any, patcher: Patcher) -> None:
    """A span knows only its parent's id, so each new one is given the attributes of those around it."""
    real_start = tracer.start_span

    @patcher.replaces(tracer, "start_span")
    def start_span(*args: Any, **kwargs: Any) -> Any:
        span = real_start(*args, **kwargs)
        with suppress(Exception):
            trace, context = sys.modules["opentelemetry.trace"], args[2] if len(args) > 2 else kwargs.get("context")
            # A tracer that records nothing may hand out one span many times.
            if span is trace.INVALID_SPAN or span is trace.get_current_span(context):
                return span
            around = _nearest_first(context)
            if len(around) > MOST_ENCLOSING:
                around = around[: MOST_ENCLOSING // 2] + around[-MOST_ENCLOSING // 2 :]
            if around:
                setattr(span, _ENCLOSING, around)
        return span


def current_clues() -> tuple[str, Clues]:
    """The session, and what else is known. A conversation's id counts for less than a session's, as in a trace."""
    session, clues = "", NO_CLUES
    if context := sys.modules[MODULE].get_current():
        for attributes in _nearest_first(context):
            if not _KEYS.isdisjoint(attributes):
                found, more = clues_in(attributes)
                session, clues = session or found, clues.within(more)
    return session, clues


def clues_in(attributes: _Attributes) -> tuple[str, Clues]:
    names: dict[str, str] = {}
    for key in sorted(_KEYS.intersection(attributes), key=RANKS.__getitem__):
        if isinstance(value := attributes[key], (str, int)) and (name := str(value).strip()):
            names.setdefault(FIELDS[key], name)
    return names.get("session", ""), clues_from(names.get("conversation", ""), names.get("agent", ""))


def _nearest_first(context: Any) -> tuple[_Attributes, ...]:
    """The attributes are live, so one that is set after its span began is seen too."""
    trace, baggage = sys.modules.get("opentelemetry.trace"), sys.modules.get("opentelemetry.baggage")
    span = trace and trace.get_current_span(context)
    # The SDK's public view is copied under a lock each time that it is read.
    attributes = getattr(getattr(span, "_attributes", None), "_dict", None)
    if attributes is None:
        attributes = getattr(span, "attributes", None)
    own = () if attributes is None else (attributes,)
    carried = baggage and baggage.get_all(context)
    enclosing: tuple[_Attributes, ...] = getattr(span, _ENCLOSING, ())
    return (*own, carried, *enclosing) if carried else own + enclosing
