"""Quick tests on bytes that spare most texts the patterns' own, far slower, search."""

import string
from collections.abc import Iterator, Sequence

from replay.store.masking.secrets import ASSIGNMENT, LONG_WORD, SECRET_NAMES, Pattern

_WORDS_TO_ZEROS = bytes(0 if chr(byte) in string.ascii_letters + string.digits + "_-" else 32 for byte in range(256))
_LOWER_WITH_COLONS = bytes(range(256)).lower().replace(b"=", b":")
_LONG_RUN = bytes(18)


def likely(patterns: Sequence[Pattern], data: bytes, *, assigns: bool) -> list[Pattern]:
    """The patterns that may match. `assigns` is `has_assignment(data)`."""
    lowered = data.lower()

    def is_there(hint: bytes, pattern: Pattern) -> bool:
        if hint is LONG_WORD:
            return any(map(pattern.regex.search, _long_words(data)))
        return assigns if hint is ASSIGNMENT else hint in lowered

    return [each for each in patterns if not each.hints or any(is_there(hint, each) for hint in each.hints)]


def has_assignment(data: bytes) -> bool:
    squeezed = data.translate(_LOWER_WITH_COLONS, b" \t\r\n\\\"'")
    if squeezed.count(b":") > 64:
        return any(name + b":" in squeezed for name in SECRET_NAMES)
    return any(before.endswith(SECRET_NAMES) for before in squeezed.split(b":")[:-1])


def _long_words(data: bytes) -> Iterator[str]:
    shape, end = data.translate(_WORDS_TO_ZEROS), 0
    while (run := shape.find(_LONG_RUN, end)) >= 0:
        start, end = max(data.rfind(b" ", end, run), end), data.find(b" ", run)
        end = len(data) if end < 0 else end
        yield data[start:end].decode("latin-1")
