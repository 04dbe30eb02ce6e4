"""Puts calls in order, and folds each call's failed attempts into it."""

from collections.abc import Iterable

from replay.model.call import Call

_RETRY_WINDOW_S = 120
_SDK_RETRY_WINDOW_S = 1800  # A request can wait out a ten-minute timeout before the SDK tries again.


def in_order(calls: Iterable[Call]) -> list[Call]:
    """By start time, without copies. A call with no time stays behind the one before it in its file."""
    keyed, seen, latest = [], set(), dict[str, float]()
    for call in calls:
        if call.started is not None:
            latest[call.source] = call.started
        keyed.append((latest.get(call.source, 0.0), call))
    # Of two copies, one may lack the reply.
    complete = {call.uid for _, call in keyed if call.uid and call.outcome.status is not None}
    ordered = []
    for _, call in sorted(keyed, key=lambda entry: entry[0]):
        if call.uid and (call.uid in seen or (call.outcome.status is None and call.uid in complete)):
            continue
        seen.add(call.uid)
        ordered.append(call)
    return _folded(_with_lookups_attached(ordered))


def failed(call: Call) -> bool:
    return bool(call.outcome.error) or (call.outcome.status or 0) >= 400


def _with_lookups_attached(calls: list[Call]) -> list[Call]:
    """A look-up that missed is no turn of its own, but a part of the call that answered it."""
    answered = {lookup.answered_by: call for call in calls if (lookup := call.outcome.lookup) and lookup.answered_by}
    attached = set()
    for call in calls if answered else ():
        if call.uid in answered:
            call.missed_lookup = answered[call.uid]
            attached.add(id(call.missed_lookup))
    return [call for call in calls if id(call) not in attached]


def _folded(calls: list[Call]) -> list[Call]:
    kept: list[Call | None] = []
    failures: dict[str, list[tuple[int, Call]]] = {}
    for call in calls:
        waiting = failures.get(call.session, [])
        for entry in reversed(waiting):
            if _retries(call, entry[1]):
                call.attempts, kept[entry[0]] = entry[1].attempts + 1, None
                call.outcome.waited_ms = call.outcome.waited_ms or entry[1].outcome.waited_ms
                waiting.remove(entry)
                break
        if failed(call):
            failures[call.session] = [*waiting[-63:], (len(kept), call)]
        kept.append(call)
    return [call for call in kept if call is not None]


def _retries(call: Call, failure: Call) -> bool:
    headers = call.envelope.headers
    declared = headers.get("x-stainless-retry-count", "0") != "0" or "attempt=1" not in headers.get(
        "amz-sdk-request", "attempt=1"
    )
    if not declared and (failure.outcome.status or 400) < 400:
        return False  # The stream had begun, so that attempt was served and billed.
    waited = call.started - failure.started if call.started is not None and failure.started is not None else 0
    return (
        waited <= (_SDK_RETRY_WINDOW_S if declared else _RETRY_WINDOW_S)
        and call.envelope.url == failure.envelope.url
        and call.request.frame == failure.request.frame
        and call.request.raw() == failure.request.raw()
    )
