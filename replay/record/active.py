"""The recorder that adapters write to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from replay.record.recorder import Recorder, Recording

recorders: list[Recorder] = []
"""Of nested captures, the innermost gets the calls."""

_sending: ContextVar[bool] = ContextVar("replay_sending", default=False)


def current_recorder() -> Recorder | None:
    """None while an outer adapter has this call, as when httpx runs on aiohttp."""
    innermost = recorders[-1:]
    return innermost[0] if innermost and not _sending.get() else None


@contextmanager
def sending(recording: Recording) -> Iterator[None]:
    """Around the library's own send: records its failure, and keeps the layers below from recording again."""
    token = _sending.set(True)
    try:
        yield
    except BaseException as error:
        recording.fail(error)
        raise
    finally:
        _sending.reset(token)
