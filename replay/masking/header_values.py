"""Values with parts: a scheme and its credentials, a list of cookies, or a user and a password."""

from msgspec.structs import replace

from replay.masking.names import PASSWORD, Doubt, Role
from replay.masking.pattern import Span
from replay.masking.randomness import is_random
from replay.masking.values import Form, is_mixed, is_secret, is_stand_in
from replay.regex import compiled

_AUTHORIZATION = ("authorization", "authorisation", "authentication", "auth")
_COMMON_SCHEMES = ("bearer", "basic", "token")
_SCHEME = r"([A-Za-z][\w-]{1,24}+) {1,4}+(?=[^\s\"'\\])"
_CREDENTIALS = r"[\w.~+/=:|-]{6,}+(?![(\[])"
_PARAMETERS = r"""(?:(?:\w{1,24}+=\\*+"[\w/][\w /:.@+=%-]*+\\*+"|[\w.%-]{1,80}+=[^\s"'`\\,]*+)[,;]? ?)++"""
_PARAMETERS_VALUE = r"""=\\*+"?([^\s"'\\,;]{8,256})"""
_LOGIN = r"""[\w.@-]{1,64}+(?::| / )([^\s"'`\\,;]{6,100}+)"""
_LONGEST = 4096


def secret_part(role: Role, text: str, at: int) -> Span | None:
    if role.head == "cookie":
        return _parameters(text, at)
    if role.head in _AUTHORIZATION and (scheme := compiled(_SCHEME).match(text, at)):
        return _parameters(text, scheme.end()) or _credentials(role, scheme[1], text, scheme.end())
    if role.head in ("auth", "credential", "cred") and (login := compiled(_LOGIN).match(text, at)):
        is_password = not login[1].startswith("/") and is_secret(PASSWORD, login[1], Form.UNSURE, quoted=False)
        return (*login.span(1), "password") if is_password else None
    return None


def _parameters(text: str, at: int) -> Span | None:
    listed = compiled(_PARAMETERS).match(text, at, at + _LONGEST)
    if not listed or "=" not in listed[0].rstrip("=,; ") or "[redacted:" in listed[0]:
        return None
    values = compiled(_PARAMETERS_VALUE).findall(listed[0])
    if any(not is_stand_in(each) and (is_mixed(each) or is_random(each)) for each in values):
        return at, at + len(listed[0].rstrip(",; ")), "token"
    return None


def _credentials(role: Role, scheme: str, text: str, at: int) -> Span | None:
    if not (found := compiled(_CREDENTIALS).match(text, at)):
        return None
    value, is_common = found[0].rstrip(".:"), scheme.lower() in _COMMON_SCHEMES
    role = replace(role, doubt=Doubt.ISSUED if is_common else Doubt.SHARED)
    if is_secret(role, value, Form.UNSURE, quoted=True) or (is_common and value.isalnum() and is_random(value, 0.6)):
        return at, at + len(value), role.kind
    return None
