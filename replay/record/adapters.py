"""The module that each adapter waits for."""

from replay.record import aiohttp_adapter, botocore_adapter, httpx_adapter
from replay.record.patching import Adapter

ADAPTERS: dict[str, Adapter] = {
    "aiohttp": aiohttp_adapter.adapt,
    "botocore.httpsession": botocore_adapter.adapt,
    "httpx": httpx_adapter.adapt,
    "httpx2": httpx_adapter.adapt,
}
