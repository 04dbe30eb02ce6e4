"""Puts calls in order, and folds each call's failed attempts into it."""

from collections import defaultdict, deque
from collections.abc import Iterable
from operator import itemgetter

from msgspec.structs import replace

from replay.model.call import Call, Logged

_FAILURES_REMEMBERED = 64  # For each session.
_RETRY_WINDOW_S = 120
_SDK_RETRY_WINDOW_S = 1800  # A request can wait out a ten-minute timeout before the SDK tries again.


def in_order(calls: Iterable[Logged]) -> list[Logged]:
    """By start time, without copies. A call with no time stays behind the one before it in its file."""
    keyed, latest, places = list[tuple[float, Logged]](), dict[str, float](), dict[str, int]()
    for call in calls:
        if call.started is not None:
            latest[call.source] = call.started
        entry = (latest.get(call.source, 0.0), call)
        if not call.uid or (place := places.setdefault(call.uid, len(keyed))) == len(keyed):
            keyed.append(entry)
        elif _fullness(*entry) > _fullness(*keyed[place]):
            keyed[place] = entry
    keyed.sort(key=itemgetter(0))
    return _folded([call for _, call in keyed])


def _fullness(time: float, call: Logged) -> tuple[bool, bool, int, float]:
    """A copy may lack the reply, the time, or the end of the output. Of two that are as full, the earlier counts."""
    usage = call.outcome.reported and call.outcome.reported.usage
    return call.outcome.status is not None, call.started is not None, usage.output if usage else 0, -time


def failed(call: Logged) -> bool:
    return bool(call.outcome.error) or (call.outcome.status or 0) >= 400


def _folded(calls: list[Logged]) -> list[Logged]:
    """A failed call that was tried again is dropped, and counted in the `attempts` of its retry."""
    if not any(map(failed, calls)):
        return calls
    kept: dict[int, Logged] = {}
    failures: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_FAILURES_REMEMBERED))
    for place, call in enumerate(calls):
        for earlier in reversed(failures.get(call.session, ())):
            if isinstance(failure := kept[earlier], Call) and isinstance(call, Call) and _retries(call, failure):
                failures[call.session].remove(earlier)
                del kept[earlier]
                call = _as_retry_of(failure, call)
                break
        if failed(call):
            failures[call.session].append(place)
        kept[place] = call
    return list(kept.values())


def _as_retry_of(failure: Call, call: Call) -> Call:
    outcome = replace(call.outcome, waited_ms=call.outcome.waited_ms or failure.outcome.waited_ms)
    return replace(call, attempts=failure.attempts + 1, outcome=outcome)


def _retries(call: Call, failure: Call) -> bool:
    headers = call.envelope.headers
    sdk_retries, boto_attempt = headers.get("x-stainless-retry-count", "0"), headers.get("amz-sdk-request", "attempt=1")
    declared = sdk_retries != "0" or "attempt=1" not in boto_attempt
    if not declared and (failure.outcome.status or 400) < 400:
        return False  # The stream had begun, so that attempt was served and billed.
    waited = call.started - failure.started if call.started is not None and failure.started is not None else 0
    return (
        waited <= (_SDK_RETRY_WINDOW_S if declared else _RETRY_WINDOW_S)
        and call.envelope.url == failure.envelope.url
        and call.request.frame == failure.request.frame
        and call.request.raw() == failure.request.raw()
    )
