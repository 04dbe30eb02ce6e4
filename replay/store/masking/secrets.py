"""What credentials look like."""

import re
from collections.abc import Callable

from msgspec import Struct


class Pattern(Struct, frozen=True):
    """Text to mask: the group `value` if the expression has one, else the whole match."""

    kind: str
    regex: re.Pattern[str]
    hints: tuple[bytes, ...] = ()
    """One of these is in any lower-cased text that matches. With none, every text is searched."""
    accepts: Callable[[re.Match[str]], bool] | None = None
    field: re.Pattern[str] | None = None
    """The names of JSON fields whose whole value is of this kind."""


LONG_WORD = b"\0long word"
"""A hint that the match has no space in it, and a run of at least 18 letters, digits, dashes and underscores."""
ASSIGNMENT = b"\0assignment"
"""A hint that the match has one of SECRET_NAMES before a colon or an equals sign."""
SECRET_NAMES = (b"key", b"token", b"secret", b"password", b"passwd", b"passphrase", b"cookie", b"authorization")

CREDENTIAL_FIELD = re.compile(
    r"(?i)(?:^|[_-])(?:api[_-]?key|authorization(?:[_-]?token)?|passw(?:or)?d|passphrase|cookie|private[_-]?key"
    r"|(?:client|api|app)[_-]?secret|secret(?:[_-]?(?:access[_-]?)?key)?"
    r"|(?:access|auth|api|bearer|refresh|session|security|id)[_-]?token)$"
)

_VENDOR_KEYS = (
    r"sk-(?=[\w-]{0,40}[0-9A-Z]|\w{32})[\w-]{16,}|[spr]k_(?:live|test)_\w{16,}|A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{30,}"
    r"|ya29\.[\w.-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{14,}"
    r"|(?:hf|gsk|npm|r8|whsec|fw)_[A-Za-z0-9]{24,}|lsv2_\w{30,}|(?:xai|pplx|tvly|nvapi|pypi|csk)-(?=[\w-]{0,30}[0-9A-Z])[\w-]{28,}"
    r"|(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}|SG\.[\w-]{16,}\.[\w-]{16,}"
    r"|eyJ(?:(?<![\w-]eyJ)[\w-]{8,}+|[\w-]{8,300}+)\.eyJ[\w-]{4,}+\.[\w-]*"
)
# JSON inside a string keeps its `\n`, a URL its `%20`, and a terminal's output its `ESC[1m`.
WORD_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[a-z])|(?<=%[0-9A-Fa-f]{2})"
    r"|(?<=\[[mK])|(?<=[\[;]\d[mK])|(?<=[\[;]\d\dm)|(?<=[\[;]\d{3}m))"
)
_WORD_START = re.compile(WORD_START)
_ATTRIBUTE = re.compile(r"[a-z_]\w{0,23}(?:\.[A-Za-z_]\w{0,23})+")
_ASSIGNED = r"""(?:\\*+["'])?[ \t]{0,8}(?:=|:|:=|=>)[ \t]{0,8}(?P<quote>\\*+["'])?"""


def _starts_a_word(found: re.Match[str]) -> bool:
    return _WORD_START.match(found.string, found.start()) is not None


def _is_generated(found: re.Match[str]) -> bool:
    """Tells `token = "9f8a…"` from `token = next_token`, since prompts are full of source code."""
    value = found["value"]
    is_attribute = _ATTRIBUTE.fullmatch(value) and len(re.findall(r"\d+", value)) < 2
    if is_attribute and not found.groupdict().get("quote"):
        return False
    digits = sum(map(str.isdigit, value))
    return 0 < digits < len(value) or (len(value) >= 32 and "_" not in value and "." not in value)


def _is_password(found: re.Match[str]) -> bool:
    return bool(found["quote"]) or found[0][0].isupper() or _is_generated(found)


CREDENTIALS = (
    Pattern("key", re.compile(_VENDOR_KEYS, re.ASCII), (LONG_WORD,), _starts_a_word),
    Pattern(
        "private-key",
        re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,8}-----(?P<value>(?:[\w+/=\s\\:,]|-(?!----))++)"),
        (b"private key",),
    ),
    Pattern("token", re.compile(r"(?i:bearer) +(?P<value>[\w.~+/=-]{12,}+)", re.ASCII), (b"bearer ",), _is_generated),
    Pattern("token", re.compile(r"""(?i:authorization["']?: *["']?basic) +(?P<value>[\w+/=]{8,})"""), (b"basic ",)),
    Pattern("password", re.compile(r"""://[^\s/:@"']{0,200}:(?P<value>[^\s/@"']{1,200})@"""), (b"@",)),
    Pattern(
        "token",
        re.compile(r"[?&](?i:key|sig|(?:x-amz-|x-goog-)?(?:signature|credential))=(?P<value>[\w%.~+/=-]{12,})"),
        (b"key=", b"sig=", b"signature=", b"credential="),
    ),
    Pattern("token", re.compile(r"hooks\.slack\.com/services/(?P<value>[\w/]{20,})"), (b"hooks.slack",)),
    Pattern(
        "password",
        re.compile(rf"""(?i:passw(?:or)?d){_ASSIGNED}(?P<value>[^\s"'\\,;&(){{}}<>\[\]]{{6,}}+)(?![(\[])"""),
        (ASSIGNMENT,),
        _is_password,
    ),
    Pattern(
        "password",
        re.compile(
            rf"""(?i:passw(?:or)?d|passphrase){_ASSIGNED}(?<=["'])(?P<value>[^\s"'\\][^\n"'\\]{{5,200}}+)(?P=quote)"""
        ),
        (ASSIGNMENT,),
    ),
    Pattern(
        "password",
        re.compile(
            r"(?:;(?i:pwd)=|--password[ =]|<(?i:password)>|\bcurl [^\n]{0,200}?(?:-u|--user) ?[\"']?[\w.@-]{1,64}:)"
            r"""["']?(?P<value>[^\s"'\\;<$-][^\s"'\\;<]{3,200}+)"""
        ),
        (b";pwd=", b"--password", b"<password>", b"curl "),
    ),
    Pattern("token", re.compile(r"""(?i:cookie): (?P<value>[\w.-]{1,80}+=[^\n"'\\]{8,4000}+)"""), (ASSIGNMENT,)),
    Pattern(
        "key",
        re.compile(
            rf"(?i:(?:api|access|secret|account)[_-]?key|secret|token){_ASSIGNED}(?P<value>[\w.~+/=-]{{12,}}+)(?![(\[])",
            re.ASCII,
        ),
        (ASSIGNMENT,),
        _is_generated,
    ),
)
