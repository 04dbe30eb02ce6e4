"""A service's day: conversations of three turns from four agents, one with a clock, on four workers."""

import heapq
import json
import random
import string
from typing import NamedTuple

from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope, Origin, Outcome
from replay.store.folder import CaptureFolder, OpenCall

URL = "https://api.anthropic.com/v1/messages"
MARKED = {"cache_control": {"type": "ephemeral"}}
START = 1_793_577_600
AGENTS = ("billing", "returns", "search", "support")
WITH_CLOCK = "support"
WORKERS, TURNS = 4, 3

_chance = random.Random(0)
_WORDS = ["".join(_chance.choices(string.ascii_lowercase, k=_chance.randint(2, 9))) for _ in range(3000)]
_WORDS += ['"quoted"', "café", "→", "src/app/models.py:41", "{}", "token", "key", "user_id=7", "http://x.test/a"] * 6


class DayCall(NamedTuple):
    started: float
    session: str
    agent: str
    worker: int
    request: bytes
    reply: bytes


def text(chance, size):
    return "\n".join(" ".join(chance.choices(_WORDS, k=12)) for _ in range(size // 78 + 1))[:size]


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def day(calls, *, seconds=86_400, pause=(5, 60), head_size=20_000, start=START, seed=0):
    """In order of start. Conversations begin evenly over `seconds`, and each `pause` between turns is in that range."""
    chance, waiting, conversations = random.Random(seed), [], calls // TURNS
    heads = {agent: _head(chance, head_size) for agent in AGENTS}
    last_used = {}
    for number in range(conversations + 1):
        begins = start + number * seconds / conversations if number < conversations else float("inf")
        while waiting and waiting[0][0] <= begins:
            started, _, agent, turns = heapq.heappop(waiting)
            session, request, cached, reply = turns.send(started)
            is_warm, last_used[agent] = started - last_used.get(agent, 0) < 300, started
            head = sum(map(len, heads[agent])) // 4
            read = 0 if agent == WITH_CLOCK else cached or head * is_warm
            usage = {"input_tokens": 3, "cache_read_input_tokens": read}
            usage |= {"cache_creation_input_tokens": len(request) // 4 - read, "output_tokens": 90}
            yield DayCall(
                started, session, agent, chance.randrange(WORKERS), request, compact(reply | {"usage": usage})
            )
            if next(turns, False) is None:
                heapq.heappush(waiting, (round(started + chance.uniform(*pause), 3), session, agent, turns))
        if number < conversations:
            agent, session = chance.choice(AGENTS), f"chat-{chance.getrandbits(48):012x}"
            turns = _conversation(chance, session, *heads[agent], has_clock=agent == WITH_CLOCK)
            next(turns)
            heapq.heappush(waiting, (round(begins, 3), session, agent, turns))


def _head(chance, size):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "query")}}
    tools = [{"name": f"tool_{n}", "description": text(chance, size // 30), "input_schema": schema} for n in range(10)]
    return compact(tools), compact(text(chance, size - len(compact(tools))))[1:-1]


def _conversation(chance, session, tools, system, *, has_clock):
    """Is sent each turn's start, and gives its request, the tokens that its parent left, and its reply."""
    history, cached = [], 0
    for turn in range(TURNS):
        now = int((yield))
        clock = b"The time is %02d:%02d:%02d.\\n" % (now // 3600 % 24, now // 60 % 60, now % 60) if has_clock else b""
        asked = {"type": "text", "text": text(chance, chance.randint(60, 300))}
        request = b'{"model":"claude-sonnet-4-6","max_tokens":1024,"tools":%b,"system":[%b],"messages":[%b]}' % (
            tools,
            b'{"type":"text","text":"%b%b","cache_control":{"type":"ephemeral"}}' % (clock, system),
            b",".join([*history, compact({"role": "user", "content": [asked | MARKED]})]),
        )
        content = [{"type": "text", "text": text(chance, chance.randint(150, 600))}]
        reply = {"id": f"msg_{session[5:]}{turn}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6"}
        yield session, request, cached, reply | {"content": content, "stop_reason": "end_turn"}
        history += [compact({"role": "user", "content": [asked]}), compact({"role": "assistant", "content": content})]
        cached = len(request) // 4


def plain_line(call):
    facts = {"ts": call.started, "session": call.session, "agent": call.agent, "url": URL, "status": 200}
    facts |= {"host": "web", "process": call.worker + 1, "first_byte_ms": 900}
    return b'%b,"request":%b,"response":%b}\n' % (compact(facts)[:-1], call.request, call.reply)


def write_plain(path, calls):
    with open(path, "ab") as log:
        log.writelines(map(plain_line, calls))


class Workers:
    """The service's processes, each of which writes to the capture folder as its hook would."""

    def __init__(self, path):
        masker, self._chance = Masker(Key(b"day")), random.Random(0)
        self._folders = [CaptureFolder(path, masker, Origin("web", worker + 1)) for worker in range(WORKERS)]

    def record(self, calls):
        for call in calls:
            folder, uid = self._folders[call.worker], self._chance.randbytes(8).hex()
            opened = OpenCall(call.session, uid, call.started, Envelope(URL, agent=call.agent), call.request)
            folder.begin(opened)
            folder.finish(opened, Outcome(200, "", 900.0, 2100.0), call.reply)


def write_capture(path, calls):
    Workers(path).record(calls)
