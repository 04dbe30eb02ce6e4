"""What personal data looks like. Each expression is bounded or starts at a word's edge, to run in linear time."""

import ipaddress
import re
from collections.abc import Iterable

from replay.errors import ReplayError
from replay.masking.pattern import WORD_START, Pattern
from replay.masking.personal_numbers import PERSONAL_NUMBERS
from replay.regex import compiled

# In JSON inside a string, a word may start right after `\n` or an escaped quote's backslash.
_AFTER_BACKSLASH = r"(?<=\\[nrt])|(?<=\\)(?![nrt\\]|u[0-9a-f]{4})"
_EMAIL = (
    rf"(?:(?<![\w.+%\\-])|{_AFTER_BACKSLASH})(?:[A-Za-z]')?(?:[\w.+-]|%(?!40)|\\u(?!0040)[0-9a-f]{{4}})++"
    r"(?:@|%40|\\u0040|&#64;)(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}"
)

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"(?=\d){WORD_START}(?<!\d\.)(?:{_OCTET}\.){{3}}{_OCTET}(?![A-Za-z0-9]|\.\d)"
_IPV6 = rf"(?=[0-9a-fA-F]{{0,4}}+:){WORD_START}(?:[0-9a-fA-F]{{0,4}}+:){{2,7}}[0-9a-fA-F]{{0,4}}+(?!\w)"

_DOTTED_NAME = (
    rf"(?:(?<![A-Za-z0-9\\-])(?<![A-Za-z0-9-]\.)|{_AFTER_BACKSLASH})"
    r"(?:[A-Za-z0-9-]++\.(?=[A-Za-z0-9]))++[A-Za-z0-9-]++(?![_(])"
)
_PRIVATE_ENDING = r"\.(?:internal|local|localdomain|lan|corp|intranet|intra|svc|home\.arpa|ts\.net)"
_PRIVATE_HINTS = (_PRIVATE_ENDING.encode(), rb"internal\.", rb"corp\.", b"intra")
_NOT_HOSTS = frozenset({"threading.local", "env.local", "self.local", "this.local", "self.internal", "this.internal"})
_NETWORK_SCHEMES = r"https?|wss?|rediss?|postgres(?:ql)?|mysql|mongodb|amqps?|grpcs?|ssh|s?ftp|ldaps?|smtp|nats|tcp"
# A name without a dot, as in `http://gateway:8000`, resolves only inside its own network.
_DOTLESS_HOST = rf"(?:{_NETWORK_SCHEMES})://(?!localhost\b)(?P<value>[A-Za-z][\w-]{{0,62}}+)(?![.@]|:[^\d])"
_SHELL_PROMPT = rf"{WORD_START}(?P<value>[\w.-]{{1,32}}+@[\w-]{{1,63}}+):[~/]"

_FULL_NAME = r"\w[\w.-]{0,40}+(?: [\w.-]{1,40}+){1,2}"
_HOME = (
    r"(?:/(?:home|Users)\\{0,4}/|\\(?i:users)\\{1,8}+)(?!Shared\b|Public\b)"
    rf"(?P<value>{_FULL_NAME}(?=\\\\|\\[A-Z])|\w(?:[\w.@-]*\w)?)"
)
_WINDOWS_HOME = rf"(?i::\\{{1,8}}+users\\{{1,8}}+)(?P<value>{_FULL_NAME})\\"
_HOME_IN_URL = r"(?i:[a-z]:/users/|%2F(?:home|users)%2F)(?P<value>\w[\w.-]{0,40}+)"
_HOME_WITH_DASHES = r"/-(?:home|Users)-(?P<value>\w+)"  # Coding agents name a project's folder after its path.


def _is_email(found: re.Match[str]) -> bool:
    return not found[0].endswith((".png", ".jpg", ".jpeg", ".webp", ".svg"))  # `logo@2x.png`


def _names_a_machine(found: re.Match[str]) -> bool:
    try:
        address = ipaddress.ip_address(found[0])
    except ValueError:
        return False
    is_slice = address.version == 6 and not re.search(r"\w{4}", found[0])  # `items[1::2]`
    return not (is_slice or address.is_loopback or address.is_unspecified) and any(map(str.isdigit, found[0]))


def _is_private_host(found: re.Match[str]) -> bool:
    """`db.shop.internal` or `wiki.corp.example.com`, but not the package `com.shop.internal` or `corp.models.py`."""
    name = found[0].lower()
    if compiled(f"{_PRIVATE_ENDING}$").search(name):
        return name not in _NOT_HOSTS and not name.startswith(("com.", "org.", "java."))
    *labels, top = name.split(".")
    is_domain = top in ("com", "net", "org", "dev", "cloud") or (len(top) == 2 and top not in ("py", "js", "ts"))
    return is_domain and not {"internal", "corp", "intranet", "intra"}.isdisjoint(labels[:-1])


# In an expression that is compiled here, `\w` takes letters of any script. In one given as text, only ASCII.
PERSONAL = (
    *PERSONAL_NUMBERS,
    Pattern("email", re.compile(_EMAIL), (b"@", b"%40", b"u0040", b"&#64;"), _is_email),
    Pattern("ip", _IPV4, (rb"\.\d",), _names_a_machine),
    Pattern("ip", re.compile(_IPV6), (rb":[0-9a-f]{0,4}+:",), _names_a_machine),
    Pattern("host", _DOTTED_NAME, _PRIVATE_HINTS, _is_private_host),
    Pattern("host", _DOTLESS_HOST, (b"://",)),
    Pattern("user", re.compile(_HOME), (b"/home", b"users")),
    Pattern("user", re.compile(_WINDOWS_HOME), (b"users",)),
    Pattern("user", re.compile(_HOME_IN_URL), (b":/users/", b"%2f")),
    Pattern("host", re.compile(_SHELL_PROMPT), (b":~", b":/")),
    Pattern("user", re.compile(_HOME_WITH_DASHES), (b"/-home-", b"/-users-")),
)


def user_patterns(expressions: Iterable[str]) -> tuple[Pattern, ...]:
    """Each masks its group named `value` if it has one, and else all that it matches."""
    try:
        return tuple(Pattern("custom", re.compile(expression, re.MULTILINE)) for expression in expressions)
    except re.error as error:
        raise ReplayError(f"cannot mask {error.pattern!r}: it is not a regular expression ({error})") from error
