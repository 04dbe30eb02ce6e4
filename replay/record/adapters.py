"""The module that each adapter waits for."""

from replay.record import httpx_adapter
from replay.record.patching import Adapter

ADAPTERS: dict[str, Adapter] = {
    "httpx": httpx_adapter.adapt,
    "httpx2": httpx_adapter.adapt,
}
