"""Finds a secret by the name that stands before it, in whatever syntax joins the two."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from replay.masking.fields import Place
from replay.masking.labels import LINK, NEXT_ITEM, Label, label_of
from replay.masking.names import PASSWORD, STEMS, Doubt, Role, role_of
from replay.masking.pattern import Pattern, Span
from replay.masking.randomness import is_random
from replay.masking.values import JUDGED, Form, is_mixed, is_secret, is_stand_in
from replay.regex import compiled

_OPENING = r"""(?:[bruf@]|[br][rf])?(?P<quote>\\{0,15}+["'`]|[“‘])(?:(?P=quote){2})?"""
_BARE = r"""(?:[^\s"'`\\\x1b]|\\{1,8}+(?:/|u(?!001b|000)[0-9a-fA-F]{4}))"""
_PHRASE = r"[a-z]{2,20}+(?: [a-z]{2,20}+){3,11}+(?![\w ])"  # A passphrase, or an app password of a mail service.
_SYNTAX = r"[,;(){}\[\]<>]|\?[?.]|\|\||&&|[=:](?=[^=])"

_SCHEME = r"([A-Za-z][\w-]{1,24}+) {1,4}+(?=[^\s\"'\\])"
_AFTER_SCHEME = r"[\w.~+/=:|-]{6,}+(?![(\[])"
_PARAMETERS = r"""(?:(?:\w{1,24}+=\\*+"[\w/][\w /:.@+=%-]*+\\*+"|[\w.%-]{1,80}+=[^\s"'`\\,]*+)[,;]? ?)++"""
_PARAMETERS_VALUE = r"""=\\*+"?([^\s"'\\,;]{8,256})"""
_LONGEST_PARAMETERS = 4096
_LOGIN = r"""[\w.@-]{1,64}+(?::| / )([^\s"'`\\,;]{6,100}+)"""


class _LabelledSecrets(Pattern):
    checks_hints = True

    def spans(self, text: str) -> Iterator[Span]:
        done, masked = 0, range(0)
        for stem in sorted(_stems(text)):
            if stem < done or stem in masked or not (link := self.regex.match(text, stem)):
                continue
            done, label = link.end("rest"), label_of(link)
            if not (role := role_of(label.name)) or not label.is_real:
                continue
            # In `get_secret("db")` the argument is most likely a name, so it must look random.
            if link["argument"] and not label.sets_argument and (link["argument"] == "(" or role.doubt > Doubt.ISSUED):
                role = replace(role, doubt=max(role.doubt, Doubt.SHARED))
            at: int | None = link.end()  # Under a plural, as in `api_keys = [`, each item of the list is looked at.
            while at is not None and (span := _secret_at(text, at, role, label)):
                yield span
                masked = range(link.end(), span[1])
                more = link["below"] and label.name.endswith(("s", "S")) and compiled(NEXT_ITEM).match(text, span[1])
                at = more.end() if more else None

    def spans_at(self, place: Place, text: str) -> list[Span]:
        """The name may be the value's own field, its subject, or the item before it: `["--password", VALUE]`."""
        span = None
        if place.field:
            span = _under(place.field, text, Form.UNSURE if place.is_item else Form.FIELD)
        if place.subject and not span:
            span = _under(place.subject, text, Form.UNSURE if place.field == "text" else Form.FIELD)
        if place.previous and not span:
            is_flag = place.previous.startswith("-") and "=" not in place.previous and not text.startswith("-")
            span = _under(place.previous, text, Form.LITERAL if is_flag else Form.UNSURE)
        return [span] if span else []


def _stems(text: str) -> list[int]:
    lowered = text.encode("ascii", "replace").lower()  # One byte for each character.
    return [found.start() for each in STEMS for found in compiled(each).finditer(lowered)]


def _under(name: str, value: str, form: Form) -> Span | None:
    # A name without a stem gets here only if other text in the body passed the hints, which must not matter.
    return _in_literal(role, value, form) if (role := role_of(name)) and _stems(name) else None


def _secret_at(text: str, at: int, role: Role, label: Label) -> Span | None:
    if not (opening := compiled(_OPENING).match(text, at)):
        return _secret_part(role, text, at) or _bare_secret(text, at, role, label)
    start = opening.end()
    value = compiled(_inside(opening["quote"])).match(text, start)
    # In `input("Password: ") + "x"`, the quote closes a string and opens none.
    if not value or value[0][0] in " ,;:)]}" or label.is_verb(value[0]):
        return None
    span = _in_literal(role, value[0], label.quoted_form())
    return span and (start + span[0], start + span[1], span[2])


def _inside(quote: str) -> str:
    """An expression for the text up to the closing quote. It splits no escape, so JSON around it stays valid."""
    if quote == '"':
        return r'(?:[^"\\\n]|\\.)++(?="|\Z)'
    closing = {"“": "”", "‘": "’"}.get(quote, quote[-1])
    other = rf'[^"{quote[-1]}{closing}\\\n]'
    return rf"(?:{other}|\\{{1,16}}+{other})++(?=\\*+{closing}|\Z)"


def _in_literal(role: Role, value: str, form: Form) -> Span | None:
    if span := _secret_part(role, value, 0):
        return span
    value = value.rstrip("\r\n")
    return (0, len(value), role.kind) if is_secret(role, value, form, quoted=True) else None


def _bare_secret(text: str, at: int, role: Role, label: Label) -> Span | None:
    """A value without quotes, whose end has to be guessed."""
    link = label.link
    if not (found := compiled(f"{_BARE}{{3,{JUDGED}}}+").match(text, at)) or (link["below"] and found[0].endswith(":")):
        return None
    if link["sign"] in ("==", "!=", "===", "!=="):  # Only programs compare, and their literals have quotes.
        return None
    value = label.trimmed(found[0])
    if link["element"] and not text.startswith(("</", "]]>"), at + len(value)) and len(value) < JUDGED:
        return None
    if link["sign"] and not link["below"] and role.kind == "password" and (phrase := compiled(_PHRASE).match(text, at)):
        form = label.bare_form(phrase[0], phrase.end())
        if is_secret(replace(role, doubt=Doubt.CHOSEN), phrase[0], form, quoted=False):
            return *phrase.span(), role.kind
    form = label.bare_form(value, at + len(value))
    if form == Form.UNSURE and not link["said"] and not label.is_flag and (code := compiled(_SYNTAX).search(value)):
        value = value[: code.start()] if code[0] in ",;)]}" else ""
    if label.is_verb(value) or not is_secret(role, value, form, quoted=False):
        return None
    # Only the start was judged, but all of it is masked.
    if len(found[0]) >= JUDGED and len(value) > JUDGED - 4 and (whole := compiled(f"{_BARE}++").match(text, at)):
        value = label.trimmed(whole[0])
    return at, at + len(value), role.kind


def _secret_part(role: Role, text: str, at: int) -> Span | None:
    """The secret in a value that has parts: `Bearer TOKEN`, `theme=dark; sid=TOKEN` or `ada:PASSWORD`."""
    if role.head == "cookie":
        return _parameters(text, at)
    if role.head.startswith("auth") and (scheme := compiled(_SCHEME).match(text, at)):
        return _parameters(text, scheme.end()) or _after_scheme(role, scheme)
    if role.head in ("auth", "credential", "cred") and (login := compiled(_LOGIN).match(text, at)):
        is_password = not login[1].startswith("/") and is_secret(PASSWORD, login[1], Form.UNSURE, quoted=False)
        return (*login.span(1), "password") if is_password else None
    return None


def _parameters(text: str, at: int) -> Span | None:
    """A whole list of `name=value`, if any value in it may be a secret."""
    listed = compiled(_PARAMETERS).match(text, at, at + _LONGEST_PARAMETERS)
    if not listed or "=" not in listed[0].rstrip("=,; ") or "[redacted:" in listed[0]:
        return None
    values = compiled(_PARAMETERS_VALUE).findall(listed[0])
    if any(not is_stand_in(each) and (is_mixed(each) or is_random(each)) for each in values):
        return at, at + len(listed[0].rstrip(",; ")), "token"
    return None


def _after_scheme(role: Role, scheme: re.Match[str]) -> Span | None:
    if not (found := compiled(_AFTER_SCHEME).match(scheme.string, scheme.end())):
        return None
    value, is_common = found[0].rstrip(".:"), scheme[1].lower() in ("bearer", "basic", "token")
    role = replace(role, doubt=Doubt.ISSUED if is_common else Doubt.SHARED)
    if is_secret(role, value, Form.UNSURE, quoted=True) or (is_common and value.isalnum() and is_random(value, 0.6)):
        return found.start(), found.start() + len(value), role.kind
    return None


LABELLED = _LabelledSecrets("key", LINK, STEMS)
