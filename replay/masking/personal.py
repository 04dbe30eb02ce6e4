"""What personal data looks like. Each expression is bounded or starts at a word's edge, to run in linear time."""

import ipaddress
import re
from collections.abc import Iterable

from replay.errors import ReplayError
from replay.masking.identity_numbers import IDENTITY_NUMBERS
from replay.masking.pattern import SIX_DIGITS, WORD_START, Pattern

_AFTER_BACKSLASH = r"(?<=\\[nrt])|(?<=\\)(?![nrt\\]|u[0-9a-f]{4})"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_GAP = "[ .\u00a0\u202f\u2010-\u2013-]"
_PRIVATE_ENDINGS = (
    "internal",
    "local",
    "localdomain",
    "lan",
    "corp",
    "intranet",
    "intra",
    "svc",
    "home.arpa",
    "ts.net",
)
_NETWORK_SCHEMES = r"https?|wss?|rediss?|postgres(?:ql)?|mysql|mongodb|amqps?|grpcs?|ssh|s?ftp|ldaps?|smtp|nats|tcp"
_NOT_HOSTS = frozenset({"threading.local", "env.local", "self.local", "this.local", "self.internal", "this.internal"})
_PHONE = (
    rf"(?=[+(\d]){WORD_START}(?<![\d+][.-])(?:\+[1-9](?:{_GAP}?\(?\d\)?){{7,14}}"
    rf"|(?:1{_GAP})?(?:\([2-9]\d\d\){_GAP}?|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}"
    rf"|\(?0[1-9]\d{{0,3}}\)?[ /-](?:\d{{3,4}}[ -]?\d{{3,4}}|\d\d(?: \d\d){{3}}))(?![A-Za-z0-9]|[.:-]\d)"
)
_CARD = rf"[2-6]\d{{3}}(?:\d{{9,15}}|(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}})"


def _is_address(found: re.Match[str]) -> bool:
    return not found[0].endswith((".png", ".jpg", ".jpeg", ".webp", ".svg"))  # `logo@2x.png`


def _passes_luhn(found: re.Match[str]) -> bool:
    digits = [int(character) for character in reversed(found[0]) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(digit * 2, 10)) for digit in digits[1::2])) % 10 == 0


def _names_a_machine(found: re.Match[str]) -> bool:
    try:
        address = ipaddress.ip_address(found[0])
    except ValueError:
        return False
    is_slice = address.version == 6 and not re.search(r"\w{4}", found[0])  # `items[1::2]`
    return not (is_slice or address.is_loopback or address.is_unspecified) and any(map(str.isdigit, found[0]))


def _is_private(found: re.Match[str]) -> bool:
    name = found[0].lower()
    if name.endswith(tuple(f".{ending}" for ending in _PRIVATE_ENDINGS)):
        return name not in _NOT_HOSTS and not name.startswith(("com.", "org.", "java."))
    *labels, top = name.split(".")
    inside = not {"internal", "corp", "intranet", "intra"}.isdisjoint(labels[:-1])
    return inside and (
        top in ("com", "net", "org", "dev", "cloud") or (len(top) == 2 and top not in ("py", "js", "ts"))
    )


PERSONAL = (
    *IDENTITY_NUMBERS,
    Pattern(
        "email",
        re.compile(
            rf"(?:(?<![\w.+%\\-])|{_AFTER_BACKSLASH})(?:[A-Za-z]')?(?:[\w.+-]|%(?!40)|\\u(?!0040)[0-9a-f]{{4}})++"
            r"(?:@|%40|\\u0040|&#64;)(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}"
        ),
        (b"@", b"%40", b"u0040", b"&#64;"),
        _is_address,
    ),
    Pattern(
        "card",
        re.compile(rf"(?=[2-6]){WORD_START}(?<!\d\.){_CARD}(?![A-Za-z0-9])", re.ASCII),
        (SIX_DIGITS,),
        _passes_luhn,
    ),
    Pattern("phone", _PHONE, (SIX_DIGITS,), field=re.compile(r"(?i)(?:phone|mobile|^tel|^fax)(?:_?number)?$")),
    Pattern(
        "phone",
        re.compile(
            r"""(?i:phone|mobile|\btel|\bfax)(?i:[ _]?(?:number|no))?(?: is)?[\\"' :=.#]{1,8}"""
            r"(?P<value>\+?\(?\d(?:[ ()./-]{0,2}\d){6,14})"
        ),
        (b"phone", b"mobile", b"tel", b"fax"),
    ),
    Pattern(
        "ip",
        re.compile(rf"(?=\d){WORD_START}(?<!\d\.)(?:{_OCTET}\.){{3}}{_OCTET}(?![A-Za-z0-9]|\.\d)", re.ASCII),
        (rb"\.\d",),
        _names_a_machine,
    ),
    Pattern(
        "ip",
        re.compile(rf"(?=[0-9a-fA-F]{{0,4}}+:){WORD_START}(?:[0-9a-fA-F]{{0,4}}+:){{2,7}}[0-9a-fA-F]{{0,4}}+(?!\w)"),
        (rb":[0-9a-f]{0,4}+:",),
        _names_a_machine,
    ),
    Pattern(
        "host",
        re.compile(
            rf"(?:(?<![A-Za-z0-9\\-])(?<![A-Za-z0-9-]\.)|{_AFTER_BACKSLASH})"
            r"(?:[A-Za-z0-9-]++\.(?=[A-Za-z0-9]))++[A-Za-z0-9-]++(?![_(])"
        ),
        (rf"\.(?:{'|'.join(_PRIVATE_ENDINGS)})".encode(), rb"internal\.", rb"corp\.", b"intra"),
        _is_private,
    ),
    # A name without a dot resolves only inside its own network.
    Pattern(
        "host",
        re.compile(
            rf"(?:{_NETWORK_SCHEMES})://(?!localhost\b)(?P<value>[A-Za-z][\w-]{{0,62}}+)(?![.@]|:[^\d])", re.ASCII
        ),
        (b"://",),
    ),
    Pattern(
        "user",
        re.compile(
            r"(?:/(?:home|Users)\\{0,4}/|\\(?i:users)\\{1,8}+)(?!Shared\b|Public\b)"
            r"(?P<value>\w[\w.-]{0,40}+(?: [\w.-]{1,40}+){1,2}(?=\\\\|\\[A-Z])|\w(?:[\w.@-]*\w)?)"
        ),
        (b"/home", b"users"),
    ),
    Pattern(
        "user",
        re.compile(r"(?i::\\{1,8}+users\\{1,8}+)(?P<value>\w[\w.-]{0,40}+(?: [\w.-]{1,40}+){1,2})\\"),
        (b"users",),
    ),
    Pattern(
        "user", re.compile(r"(?i:[a-z]:/users/|%2F(?:home|users)%2F)(?P<value>\w[\w.-]{0,40}+)"), (b":/users/", b"%2f")
    ),
    # A shell's prompt.
    Pattern("host", re.compile(rf"{WORD_START}(?P<value>[\w.-]{{1,32}}+@[\w-]{{1,63}}+):[~/]"), (b":~", b":/")),
    # Coding agents name a project's folder after its path.
    Pattern("user", re.compile(r"/-(?:home|Users)-(?P<value>\w+)"), (b"/-home-", b"/-users-")),
)


def user_patterns(expressions: Iterable[str]) -> tuple[Pattern, ...]:
    """Each masks its group named `value` if it has one, and else all that it matches."""
    try:
        return tuple(Pattern("custom", re.compile(expression, re.MULTILINE)) for expression in expressions)
    except re.error as error:
        raise ReplayError(f"cannot mask {error.pattern!r}: it is not a regular expression ({error})") from error
