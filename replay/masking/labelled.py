"""Finds a secret by the name that stands before it, in whatever syntax joins the two."""

from collections.abc import Iterator

from msgspec.structs import replace

from replay.masking.fields import Place
from replay.masking.header_values import secret_part
from replay.masking.labels import LINK, NEXT_ITEM, Label, label_of
from replay.masking.names import Doubt, Role, role_of
from replay.masking.pattern import Pattern, Span
from replay.masking.stems import STEMS
from replay.masking.values import JUDGED, Form, is_secret
from replay.regex import compiled

_OPENING = r"""(?:[bruf@]|[br][rf])?(?P<quote>\\{0,15}+["'`]|[“‘])(?:(?P=quote){2})?"""
_BARE = r"""(?:[^\s"'`\\\x1b]|\\{1,8}+(?:/|u(?!001b|000)[0-9a-fA-F]{4}))"""
_NEXT_SETTING = r"[;&,][\w .-]{1,40}+=|</|\]\]>|[，。]"
_PHRASE = r"[a-z]{2,20}+(?: [a-z]{2,20}+){3,11}+(?![\w ])"  # A passphrase, or an app password of a mail service.
_SYNTAX = r"[,;(){}\[\]<>]|\?[?.]|\|\||&&|[=:](?=[^=])"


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
            if link["argument"] and not label.sets_argument and (link["argument"] == "(" or role.doubt > Doubt.ISSUED):
                role = replace(role, doubt=max(role.doubt, Doubt.SHARED))
            at: int | None = link.end()
            while at is not None and (span := _secret_at(text, at, role, label)):
                yield span
                masked = range(link.end(), span[1])
                more = link["below"] and label.name.endswith(("s", "S")) and compiled(NEXT_ITEM).match(text, span[1])
                at = more.end() if more else None

    def spans_at(self, place: Place, text: str) -> list[Span]:
        if place.field and (span := _under(place.field, text, Form.UNSURE if place.is_item else Form.FIELD)):
            return [span]
        if place.subject and (
            span := _under(place.subject, text, Form.UNSURE if place.field == "text" else Form.FIELD)
        ):
            return [span]
        is_flag = place.previous.startswith("-") and "=" not in place.previous and not text.startswith("-")
        if place.previous and (span := _under(place.previous, text, Form.LITERAL if is_flag else Form.UNSURE)):
            return [span]
        return []


def _stems(text: str) -> list[int]:
    lowered = text.encode("ascii", "replace").lower()  # One byte for each character.
    return [found.start() for each in STEMS for found in compiled(each).finditer(lowered)]


def _under(name: str, value: str, form: Form) -> Span | None:
    # A name without a stem does not pass the hints, and must not be masked for the sake of its neighbours.
    return _in_literal(role, value, form) if (role := role_of(name)) and _stems(name) else None


def _secret_at(text: str, at: int, role: Role, label: Label) -> Span | None:
    if not (opening := compiled(_OPENING).match(text, at)):
        return secret_part(role, text, at) or _bare_secret(text, at, role, label)
    start = opening.end()
    value = compiled(_inside(opening["quote"])).match(text, start)
    # What follows the end of a string looks like the start of one.
    if not value or value[0][0] in " ,;:)]}" or _is_a_verb(label, value[0]):
        return None
    span = _in_literal(role, value[0], label.quoted_form())
    return span and (start + span[0], start + span[1], span[2])


def _inside(quote: str) -> str:
    """A value never has a bare double quote or half an escape in it, so JSON around it stays valid."""
    if quote == '"':
        return r'(?:[^"\\\n]|\\.)++(?="|\Z)'
    closing = {"“": "”", "‘": "’"}.get(quote, quote[-1])
    other = rf'[^"{quote[-1]}{closing}\\\n]'
    return rf"(?:{other}|\\{{1,16}}+{other})++(?=\\*+{closing}|\Z)"


def _in_literal(role: Role, value: str, form: Form) -> Span | None:
    if span := secret_part(role, value, 0):
        return span
    value = value.rstrip("\r\n")
    return (0, len(value), role.kind) if is_secret(role, value, form, quoted=True) else None


def _bare_secret(text: str, at: int, role: Role, label: Label) -> Span | None:
    link = label.link
    if not (found := compiled(f"{_BARE}{{3,{JUDGED}}}+").match(text, at)) or (link["below"] and found[0].endswith(":")):
        return None
    if link["sign"] in ("==", "!=", "===", "!=="):  # Only programs compare, and their literals have quotes.
        return None
    value = _trimmed(found[0], label)
    if link["element"] and not text.startswith(("</", "]]>"), at + len(value)) and len(value) < JUDGED:
        return None
    if link["sign"] and not link["below"] and role.kind == "password" and (phrase := compiled(_PHRASE).match(text, at)):
        form = label.bare_form(phrase[0], phrase.end())
        if is_secret(replace(role, doubt=Doubt.CHOSEN), phrase[0], form, quoted=False):
            return *phrase.span(), role.kind
    form = label.bare_form(value, at + len(value))
    if form == Form.UNSURE and not link["said"] and not label.is_flag and (code := compiled(_SYNTAX).search(value)):
        value = value[: code.start()] if code[0] in ",;)]}" else ""
    if _is_a_verb(label, value) or not is_secret(role, value, form, quoted=False):
        return None
    if len(found[0]) >= JUDGED and len(value) > JUDGED - 4 and (whole := compiled(f"{_BARE}++").match(text, at)):
        value = _trimmed(whole[0], label)
    return at, at + len(value), role.kind


def _trimmed(value: str, label: Label) -> str:
    """A bare value without what belongs to the syntax around it."""
    if label.before.endswith(("?", "&")):
        end = "[&#<]"
    else:
        is_variable = label.name.isupper() and label.link["sign"] and not label.before.endswith((";", ","))
        end = r";\w{2,40}+=|</" if is_variable else _NEXT_SETTING
    if following := compiled(end).search(value):
        value = value[: following.start()]
    value = value.rstrip(".,;" if label.link["assigned"] or label.link["pair"] else ".,;:?*")
    for opening, closing in ("()", "[]", "{}", "<>", "()"):
        if opening not in value:
            value = value.rstrip(closing)
    return value.rstrip(".,;")


def _is_a_verb(label: Label, value: str) -> bool:
    """As in "pass `strict=True`" and a test runner's "PASS: test_login2"."""
    link = label.link
    if label.name.lower() != "pass" or link["closed"] or link["sign"] == "=":
        return False
    if link["sign"]:
        return compiled(r"(?i)test|[/:]|\.\w+$").search(value[:JUDGED]) is not None
    return (
        compiled(r"(?=.*\d(?:.*\d|\W*$))[A-Za-z0-9!@#$%^&*]{6,40}").fullmatch(value[:41]) is None
        or label.name.isupper()
    )


LABELLED = _LabelledSecrets("key", LINK, STEMS)
