"""What the adapters share: the recorder to write to, and the steps of recording one HTTP request."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from replay.record.recorder import Headers, Recorder, Recording

Request = tuple[str, Headers, bytes]
"""A URL, headers and a body."""

recorders: list[Recorder] = []
"""Those of the running captures. The last one gets the calls."""

_sending: ContextVar[bool] = ContextVar("replay_sending", default=False)


def current_recorder() -> Recorder | None:
    """None if no capture runs, or if an outer adapter records this call already, as when httpx runs on aiohttp."""
    last = recorders[-1:]  # In one step, since another thread may stop a capture.
    return last[0] if last and not _sending.get() else None


def begin_recording(read_request: Callable[..., Request | None], *args: Any) -> Recording | None:
    """Start to record the request that `read_request(*args)` gives. None if it is not recorded. Never raises."""
    if (recorder := current_recorder()) is None:
        return None
    try:
        request = read_request(*args)
    except Exception as error:
        recorder.warn(error)
        return None
    return recorder.begin(*request) if request else None


@contextmanager
def sending(recording: Recording) -> Iterator[None]:
    """Goes around the library's own send: records its failure, and keeps the layers below from recording again."""
    token = _sending.set(True)
    try:
        yield
    except BaseException as error:
        recording.fail(error)
        raise
    finally:
        _sending.reset(token)


class Tee:
    """Stands in for the stream of a reply. A subclass copies what the program reads from it to the recording."""

    def __init__(self, stream: Any, recording: Recording) -> None:
        self._stream = stream
        self._recording = recording

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __del__(self) -> None:
        self._recording.abandon()
