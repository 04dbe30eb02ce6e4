"""A simulated provider: Anthropic's Messages API with a prefix cache, and no model behind it."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import httpx2

URL = "https://simulated.invalid/v1/messages"

_BYTES_PER_TOKEN = 4
_MINIMUM_TOKENS = 1024
_LOOKBACK = 20


class SimulatedProvider:
    """Gives scripted replies, with usage counted from the requests. It shares no code with the diagnosis."""

    def __init__(self, script: Iterator[list[dict[str, Any]]]) -> None:
        self._script = script
        self._entries: set[str] = set()

    def __call__(self, request: httpx2.Request) -> httpx2.Response:
        body = json.loads(request.content)
        content = next(self._script)
        usage = self._usage(body) | {"output_tokens": len(json.dumps(content)) // _BYTES_PER_TOKEN}
        stop = "tool_use" if content[-1]["type"] == "tool_use" else "end_turn"
        reply = {"type": "message", "role": "assistant", "model": body["model"], "content": content}
        return httpx2.Response(200, json=reply | {"stop_reason": stop, "usage": usage}, headers={"server": "simulated"})

    def _usage(self, body: dict[str, Any]) -> dict[str, int]:
        blocks = [*body["tools"], *body["system"], *(block for turn in body["messages"] for block in turn["content"])]
        running, tokens, prefixes = hashlib.sha256(body["model"].encode()), 0, []
        for block in blocks:
            text = json.dumps({key: value for key, value in block.items() if key != "cache_control"})
            running.update(text.encode())
            tokens += len(text) // _BYTES_PER_TOKEN
            prefixes.append((running.hexdigest(), tokens))
        marked = [index for index, block in enumerate(blocks) if "cache_control" in block]
        reachable = (prefix for index in marked for prefix in prefixes[max(index + 1 - _LOOKBACK, 0) : index + 1])
        read = max((size for name, size in reachable if name in self._entries), default=0)
        written = [prefixes[index] for index in marked if prefixes[index][1] >= _MINIMUM_TOKENS]
        self._entries.update(name for name, _ in written)
        cached = max((size for _, size in written), default=0)
        return {
            "input_tokens": tokens - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }
