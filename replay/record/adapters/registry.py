"""The module that each adapter waits for."""

from replay.record.adapters import aiohttp, botocore, http_client, httpx
from replay.record.adapters.patching import Adapter

ADAPTERS: dict[str, Adapter] = {
    "aiohttp": aiohttp.adapt,
    "botocore.httpsession": botocore.adapt,
    "http.client": http_client.adapt,
    "httpx": httpx.adapt,
    "httpx2": httpx.adapt,
}
