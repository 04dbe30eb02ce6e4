"""`replay.capture()`."""

import logging
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from replay.errors import ReplayError
from replay.folders import capture_folder
from replay.record.adapters import aiohttp, botocore, http_client, httpx
from replay.record.adapters.common import recorders
from replay.record.adapters.patching import Adapter, Patcher
from replay.record.frameworks.adapters import NAMING_ADAPTERS
from replay.record.privacy import Privacy
from replay.record.recorder import Recorder, end_abandoned, log
from replay.record.run.plan import current_plan
from replay.record.run.shared_privacy import RunRecorder, shared_privacy
from replay.store.disk import background

if TYPE_CHECKING:
    from replay.record.on_change import PrefixChange

_ADAPTERS: dict[str, Adapter] = {  # By the module that each one patches.
    "aiohttp": aiohttp.adapt,
    "botocore.httpsession": botocore.adapt,
    "http.client": http_client.adapt,
    "httpx": httpx.adapt,
    "httpx2": httpx.adapt,
    **NAMING_ADAPTERS,
}
_patcher = Patcher(_ADAPTERS, lambda error: log.warning("replay: cannot hook a library (%r)", error))
_lock = threading.Lock()
_announced: set[Path] = set()
_pinned: weakref.WeakSet[Recorder] = weakref.WeakSet()


class Capture:
    """A running capture. It lasts as long as the process, unless it is stopped or used in a `with` block."""

    def __init__(self, folder: Path, recorder: Recorder | None, *, pinned: bool = False) -> None:
        """A `pinned` capture keeps the calls even if the program starts one of its own."""
        self.folder = folder
        self._recorder = recorder
        if recorder is not None:
            with _lock:
                if pinned:
                    _pinned.add(recorder)
                recorders[:] = sorted([*recorders, recorder], key=_pinned.__contains__)  # The pinned ones last.
                _patcher.install()

    def stop(self) -> None:
        """Also waits for what a slow disk has yet to write."""
        end_abandoned()
        with _lock:
            if self._recorder in recorders:
                recorders.remove(self._recorder)
                if not recorders:
                    _patcher.uninstall()
        background.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def capture(
    folder: str | os.PathLike[str] | None = None,
    *,
    release: str | None = None,
    sample: float = 1,
    mask: bool | Sequence[str] = False,
    hashes_only: bool = False,
    on_change: "Callable[[PrefixChange], object] | None" = None,
) -> Capture:
    """Record every call to a model that this process makes, in all its threads and tasks.

    `folder` defaults to `$REPLAY_DIR`, else `./captures`, and `release` to `$REPLAY_RELEASE`.
    `sample` is the share of sessions to record. `mask` replaces personal data, and whatever matches its regular
    expressions if it is a list of them. `hashes_only` stores no text of prompts and replies. `on_change` is called
    just before a request is sent whose prefix has changed.
    `REPLAY_CAPTURE=0` makes this record nothing. Under `replay run`, `mask` and `hashes_only` hold for the whole run
    from here on, even then.
    """
    if not isinstance(sample, (int, float)) or not 0 <= sample <= 1:
        raise ReplayError(f"sample is {sample!r}, and must be a share from 0 to 1, such as 0.1")
    path = (capture_folder() if folder is None else Path(folder).expanduser()).absolute()
    is_off = os.environ.get("REPLAY_CAPTURE", "").strip().lower() in ("0", "false", "no", "off")
    shared = shared_privacy(plan.privacy_file) if (plan := current_plan()) else None
    privacy = Privacy() if is_off and not shared else Privacy.asked(mask, hashes_only)
    if shared:
        shared.add(privacy)
    if is_off:
        return Capture(path, None)
    masker, notice = privacy.masker(), None
    if on_change is not None:
        from replay.record.on_change import ChangeWatcher

        notice = ChangeWatcher(masker, on_change).notice
    _announce(path)
    if shared:
        return Capture(path, RunRecorder(path, shared, release, sample=sample, notice=notice))
    return Capture(path, Recorder(path, release, masker, sample=sample, notice=notice))


def _announce(folder: Path) -> None:
    if folder in _announced:
        return
    _announced.add(folder)
    message = f"replay: recording calls to {folder}"
    if log.hasHandlers() or sys.stderr is None:
        log.info(message)
    elif log.level <= logging.INFO:  # With no logging set up, Python would drop the line.
        print(message, file=sys.stderr)
