"""Small logs of plain texts, for asking which earlier call a call is linked to.

ann = Desk().customer()
ann.says("hi", "OK")
ann.says("thanks", "OK")
assert link(ann) == (1, "continues")
"""

import os
import random
from string import ascii_lowercase
from unittest import mock

import httpx

import replay
from tests.support.conversations import Claude, Provider
from tests.support.customers import Customer

CONTINUES, BRANCHES = "continues", "branches"
NO_PARENT = (None, None)
REMINDER = "\n<reminder>Be brief.</reminder>"


def text(size, seed):
    """One line of exactly this size, with nothing in common with that of another seed."""
    letters = random.Random(str(seed)).choices(ascii_lowercase + " " * 5, k=size - 2)
    return f"{str(seed)[0].upper()}{''.join(letters)}."


def partly(original, share):
    """A text of the same size that keeps this share of the original, from its start."""
    kept = round(len(original) * share)
    return original[:kept] + text(len(original) - kept, "rest")


SYSTEM = text(5000, "system")


class Desk(Provider):
    """One log, in which customers take turns."""

    def __init__(self):
        super().__init__()
        self.customers = 0

    def customer(self, system=SYSTEM, *, session="shared", kind=Claude, **fields):
        self.customers += 1
        customer = Customer(kind, self, f"customer{self.customers}x", session)
        customer.chat.system, customer.chat.tools, customer.chat.fields = system, [], fields
        return customer

    def unrelated_calls(self, count, session="shared"):
        for _ in range(count):
            seed = f"unrelated{len(self.records)}"
            self.customer(text(500, seed), session=session).says(text(50, f"q{seed}"), text(50, f"a{seed}"), pause=1)


def rewrite(customer, index, words):
    """Change a message of the history that the customer's next call sends."""
    customer.chat.messages[index]["content"] = [{"type": "text", "text": words}]


def calls(speaker):
    """The diagnosis of the log that a customer or a conversation is part of."""
    return replay.why(getattr(speaker, "chat", speaker).save()).calls


def link(speaker):
    return last_link(calls(speaker))


def last_link(diagnosed):
    """The number of the last call's parent in the log, from 1, and how the two are related."""
    numbers = {call.id: number for number, call in enumerate(diagnosed, 1)}
    return numbers.get(diagnosed[-1].parent), diagnosed[-1].relation


def codes(speaker):
    return [cause.code for cause in calls(speaker)[-1].causes]


def hashed(desk, keys):
    """The diagnosis of the calls as `hashes_only` records them. `keys` has a letter for each call: its host's key."""
    for line, key in zip(desk.records, keys, strict=True):
        transport = httpx.MockTransport(lambda _, line=line: httpx.Response(200, json=line["response"]))
        with (
            mock.patch.dict(os.environ, REPLAY_KEY=key),
            replay.capture(hashes_only=True),
            replay.session(line["session"]),
        ):
            httpx.Client(transport=transport).post("http://127.0.0.1:9/v1/messages", json=line["request"])
    return replay.why().calls
