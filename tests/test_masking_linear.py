"""No text can make a pattern hang. The texts are drawn from each pattern's own expression, so a new one is covered."""

import json
import random
import signal
import string
from contextlib import contextmanager
from re import _compiler, _parser

import pytest

from replay.masking.exported import EXPORTED
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.pattern import Pattern
from tests.support import planted

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer of processor time")

SIZE = 200_000
# Of this process's own processor time, which a busy machine does not use up. Linear work on one text takes a small
# part of it, and quadratic work is some 10**10 steps.
SECONDS = 4
TEXTS_PER_PATTERN = 12
RUNS = ["a", "A", "1", " ", "\\", "aB3", "a.", "a-", "a_", "1 ", "a@", ":", "\n", "/", "=", '"']


class TooSlow(Exception):
    pass


@contextmanager
def limited(seconds, text):
    def stop(*_):
        raise TooSlow(f"{text[:80]!r}...{text[-40:]!r}")

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def example(parsed, chance):
    """A text that matches, look-arounds aside."""
    parts = []
    for operation, argument in parsed:
        match operation.name:
            case "LITERAL":
                parts.append(chr(argument))
            case "IN" | "ANY" | "NOT_LITERAL":
                allowed = _compiler.compile(_parser.SubPattern(parsed.state, [(operation, argument)]))
                parts.append(chance.choice([*filter(allowed.match, string.printable)] or [""]))
            case "BRANCH":
                parts.append(example(chance.choice(argument[1]), chance))
            case "SUBPATTERN":
                parts.append(example(argument[3], chance))
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, inner = argument
                parts += [example(inner, chance) for _ in range(chance.randint(least, min(most, least + 2)))]
    return "".join(parts)


def hostile(sample, chance):
    """The start of a match over and over, or once and then a run that never completes it."""
    start = sample[: chance.randint(1, len(sample))]
    unit = chance.choice([start, start, f"{start} ", start[-1], start[-2:], chance.choice(RUNS)])
    return start + unit * (SIZE // len(unit))


def work_through(pattern, seconds):
    chance = random.Random(pattern.regex.pattern)
    parsed = _parser.parse(pattern.regex.pattern, pattern.regex.flags)
    for _ in range(TEXTS_PER_PATTERN):
        # Some rules start to match where their hint is.
        hint = example(_parser.parse(chance.choice([b"", *pattern.hints])), chance) * chance.randrange(2)
        text = hostile(hint + example(parsed, chance) or "a", chance)
        with limited(seconds, text):
            spans = list(pattern.spans(text))
        assert all(0 <= start < stop <= len(text) for start, stop, _ in spans)


@pytest.mark.parametrize("pattern", EXPORTED, ids=lambda pattern: pattern.kind)
def test_every_pattern_is_linear(pattern):
    work_through(pattern, SECONDS)


def test_a_quadratic_pattern_would_be_caught():
    with pytest.raises(TooSlow):
        work_through(Pattern("custom", r"[\w.]+@\w+\.com"), SECONDS / 8)


@pytest.mark.parametrize(
    "unit",
    [
        *RUNS,
        "password=",
        "key ",
        "a@b.cc ",
        "eyJ",
        "sk-",
        "://a:",
        "a.local_",
        "/home/",
        "END PRIVATE KEY",
        "cookie: a=",
    ],
)
def test_hints_and_all_patterns_together_are_linear(unit):
    key = planted.CREDENTIALS["anthropic"][1]
    text = f"kind: Secret -p .local users 123456 @ {key} password: {unit * (SIZE // len(unit))} {key}"
    with limited(3 * SECONDS, text):
        assert key.encode() not in Masker(Key(b"test"), EXPORTED).body(json.dumps([text]).encode())
