"""A service's traffic over hours or days, in which something changes at a set time."""

import json
import math
import random
from dataclasses import dataclass, replace

from tests.support.conversations import prose

START = 1_793_577_600  # 2026-11-02 00:00 UTC
HOUR = 3600
HAIKU, SONNET, OPUS = "claude-haiku-4-5", "claude-sonnet-4-6", "claude-opus-4-6"
MARKED = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True)
class Agent:
    name: str = "support"
    per_hour: float = 12
    """Conversations of three turns."""
    model: str = SONNET
    system_size: int = 12_000
    reply_tokens: int = 120
    has_clock: bool = False
    release: str = "v1"
    tenant: str = ""


def changing(at_hour, until_hour=math.inf, *, only=None, **changes):
    """For `traffic`: these fields of all agents, or `only` of one, differ between the two hours."""

    def as_it_is(agent, hour):
        return replace(agent, **changes) if at_hour <= hour < until_hour and only in (None, agent.name) else agent

    return as_it_is


def by_day(agent, hour):
    """Nine times as busy at 14:00 as at 02:00."""
    return replace(agent, per_hour=agent.per_hour * (1 + 0.8 * math.cos((hour - 14) / 12 * math.pi)))


def traffic(path, *changes, agents=(Agent(),), hours=24, seed=0, spread=0.3):
    """Conversations begin at random. The sizes of questions and replies vary by `spread`, in a log-normal way."""
    chance, begun = random.Random(seed), []
    for usual in agents:
        for minute in range(hours * 60):
            agent = usual
            for change in changes:
                agent = change(agent, minute / 60)
            times = (minute * 60 + part * 6 + chance.random() for part in range(10))
            begun += [(time, agent) for time in times if chance.random() < agent.per_hour / 600]
    records, last_used = [], {}
    for number, (time, agent) in enumerate(sorted(begun, key=lambda each: each[0])):
        is_warm = time - last_used.get(head := (agent.name, agent.model, agent.system_size), -HOUR) < 300
        last_used[head] = time + 6 if not agent.has_clock else -HOUR
        records += _conversation(f"chat-{number:04}", START + time, agent, is_warm, chance, spread)
    records.sort(key=lambda record: record["ts"])
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def _conversation(session, began, agent, is_warm, chance, spread):
    history, cached = [], agent.system_size // 4 * is_warm
    for turn in range(3):
        now = began + turn * 3
        clock = (
            f"The time is {now // HOUR % 24:02.0f}:{now // 60 % 60:02.0f}:{now % 60 // 1:02.0f}.\n" * agent.has_clock
        )
        system = clock + prose(agent.system_size, agent.name)
        words = prose(int(300 * chance.lognormvariate(0, spread)), f"{session} {turn}")
        asked = {"type": "text", "text": f"Order {chance.randrange(10**5)} is late. {words}"}
        request = {"model": agent.model, "max_tokens": 1024, "system": [{"type": "text", "text": system} | MARKED]}
        request["messages"] = [*history, {"role": "user", "content": [asked | MARKED]}]
        tokens, read = (len(system) + len(json.dumps(request["messages"]))) // 4, 0 if agent.has_clock else cached
        usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": tokens - read}
        usage["output_tokens"] = int(agent.reply_tokens * chance.lognormvariate(0, spread))
        content = [{"type": "text", "text": prose(200, f"reply {session} {turn}")}]
        reply = {"type": "message", "role": "assistant", "model": agent.model, "content": content, "usage": usage}
        names = {"session": session, "agent": agent.name, "release": agent.release, "tenant": agent.tenant}
        yield {
            "ts": now,
            "url": "https://api.anthropic.com/v1/messages",
            **names,
            "request": request,
            "response": reply,
        }
        history += [{"role": "user", "content": [asked]}, {"role": "assistant", "content": content}]
        cached = tokens
