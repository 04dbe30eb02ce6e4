"""Generated sessions of a coding agent, as plain logs and as captures."""

import json
import os
import random
import string

from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope, Origin, Outcome
from replay.store.folder import CaptureFolder, OpenCall

URL = "https://api.anthropic.com/v1/messages"
MARKED = {"cache_control": {"type": "ephemeral"}}
START = 1_793_610_000

_chance = random.Random(0)
_WORDS = ["".join(_chance.choices(string.ascii_lowercase, k=_chance.randint(2, 9))) for _ in range(3000)]
_WORDS += ['"quoted"', "café", "→", "src/app/models.py:41", "{}", "token", "key", "user_id=7", "http://x.test/a"] * 6


def text(chance, size):
    return "\n".join(" ".join(chance.choices(_WORDS, k=12)) for _ in range(size // 78 + 1))[:size]


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def session(seed, turns=300, habit="", *, tools=30, system_size=8000, turn_size=2500, head_seed=None, image_size=0):
    """Yields each call's name, start, request and reply. `habit` is "clock" or "first message" for a broken agent."""
    chance, head_chance = random.Random(seed), random.Random(seed if head_seed is None else head_seed)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "query")}}
    tool_list = compact(
        [{"name": f"tool_{n}", "description": text(head_chance, 450), "input_schema": schema} for n in range(tools)]
    )
    system = text(head_chance, system_size)
    history, cached = [], 0
    newest = [{"type": "text", "text": text(chance, 300)}]
    if image_size:
        data = "".join(chance.choices(string.ascii_letters + string.digits + "+/", k=4096)) * (image_size // 4096)
        newest.insert(0, {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}})
    for turn in range(turns):
        started = START + seed + turn * 10
        clock = f"The time is {started // 3600 % 24:02}:{started // 60 % 60:02}:{started % 60:02}.\n"
        blocks = compact([{"type": "text", "text": clock * (habit == "clock") + system} | MARKED])
        first = [compact({"role": "user", "content": clock})] * (habit == "first message")
        marked = compact({"role": "user", "content": [*newest[:-1], newest[-1] | MARKED]})
        request = b'{"model":"claude-sonnet-4-6","max_tokens":4096,"tools":%b,"system":%b,"messages":[%b]}' % (
            tool_list,
            blocks,
            b",".join([*first, *history, marked]),
        )
        tokens, head = (len(request) - image_size) // 4, (len(tool_list) + len(blocks)) // 4
        read = {"clock": 0, "first message": head if turn else 0}.get(habit, cached)
        call = {"type": "tool_use", "id": f"toolu_{chance.getrandbits(96):024x}", "name": "tool_1"}
        content = [
            {"type": "text", "text": text(chance, turn_size // 12)},
            call | {"input": {"path": text(chance, 30)}},
        ]
        usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": tokens - read}
        reply = {"id": f"msg_{seed}_{turn}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6"}
        reply |= {"content": content, "stop_reason": "tool_use", "usage": usage | {"output_tokens": 80}}
        yield f"session-{seed}", started, request, compact(reply)
        history += [compact({"role": "user", "content": newest}), compact({"role": "assistant", "content": content})]
        newest = [{"type": "tool_result", "tool_use_id": call["id"], "content": text(chance, turn_size * 4 // 5)}]
        cached = tokens


def write_plain(path, calls):
    with open(path, "wb") as log:
        for name, started, request, reply in calls:
            facts = compact({"ts": started, "session": name, "url": URL, "status": 200})[:-1]
            log.write(b'%b,"request":%b,"response":%b}\n' % (facts, request, reply))


def write_capture(path, calls):
    folder = CaptureFolder(path, Masker(Key(b"bench")), Origin("bench", 1))
    for name, started, request, reply in calls:
        call = OpenCall(name, os.urandom(8).hex(), started, Envelope(URL), request)
        folder.begin(call)
        folder.finish(call, Outcome(200, "", 900.0, 2100.0), reply)
