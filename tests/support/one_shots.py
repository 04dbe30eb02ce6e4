"""Calls whose whole request a test spells out, with usage from the simulation in conversations.py."""

import replay
from replay.rerun.whatif import what_if
from tests.support.conversations import MARKER, Claude, Provider
from tests.support.opening import open_target

HOUR = MARKER | {"ttl": "1h"}


def text(words, marker=None):
    return {"type": "text", "text": words} | ({"cache_control": marker} if marker else {})


def said(role, *blocks):
    return {"role": role, "content": [text(each) if isinstance(each, str) else each for each in blocks]}


class Log(Provider):
    def send(self, kind, *messages, system=None, session=None, pause=10, **fields):
        """With no `session`, the call has one of its own."""
        name = f"call-{len(self.records)}"
        chat = kind(self, session or name, name)
        chat.fields = fields
        request = {"model": chat.model, "max_tokens": 99, "messages": list(messages)}
        if system and issubclass(kind, Claude):
            request["system"] = system
        elif system:
            request["messages"].insert(0, {"role": "system", "content": system})
        chat.request = lambda: request
        return chat.turn(pause)


def findings(log):
    return replay.why(log.save("log.jsonl")).findings


def forecast(log, codes=None, ttl=None):
    opened = open_target(log.save("log.jsonl"))
    return what_if(opened.diagnosed, opened.calls, codes, ttl)
