"""Keys and tokens that are known by their own shape, with no name before them."""

import re

from replay.masking.names import names_a_fact, words_of
from replay.masking.pattern import LONG_WORD, QUOTE, WORD_START, Pattern
from replay.masking.randomness import UUID, is_random
from replay.masking.vocabulary import ID_PREFIXES, word_set
from replay.regex import compiled

# Shapes that the general rule cannot tell from an id: they have no prefix set apart, or a short or hex body.
_VENDORS = (
    r"sk-(?=[\w-]{0,40}[0-9A-Z]|\w{32})[\w-]{16,}|[spr]k_(?:live|test|prod)_\w{10,}|A(?:[KSB]I|CC)A[0-9A-Z]{16}\b"
    r"|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|gl[a-z]{1,4}t-[\w-]{20,}"
    r"|x(?:ox[a-z]|app)-[\w-]{14,}|(?:hf|gsk|npm|r8|whsec|fw|shp[a-z]{2}|do[opr]_v1)_[A-Za-z0-9]{24,}|lsv2_\w{30,}"
    r"|(?:xai|pplx|tvly|nvapi|pypi|csk|sq0[a-z]{3})-[\w-]{22,}|(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}"
    r"|dapi[0-9a-f]{32}\b|SK[0-9a-f]{32}\b|AKC[A-Za-z0-9]{60,}|EAA[A-Za-z0-9][\w-]{56,}|LTAI[A-Za-z0-9]{20}\b"
    r"|SG\.[\w-]{16,}\.[\w-]{16,}|sha256~[\w-]{43}|ATATT[\w=-]{60,}|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}"
    r"|(?:pul|PMAK)-[0-9a-f-]{40,}|(?:rubygems|sntryu)_[0-9a-f]{48,}|GR1348941[\w-]{20}|dt0[a-z]\d\d\.[\w.]{60,}"
    r"|(?:ops_eyJ|sntrys_eyJ|glc_|fm2_|eyJrIjoi)[\w+/=]{32,}|atlasv1\.[\w=-]{60,}|A3(?:-[A-Z0-9]{5,11}){5,6}"
    r"|eyJ(?:(?<![\w-]eyJ)[\w-]{8,}+|[\w-]{8,300}+)\.(?:ey[\w-]{5,}+\.[\w-]*|[\w-]*+(?:\.[\w-]{8,}+){3})"
)
_EDGE = r"(?:(?<![\w.\\-])|(?<=\\[a-z])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})|(?<=[\[;\d]m))"
# Known by the signs between their random parts: Telegram's, Microsoft Entra's, Discord's and Mailchimp's.
_JOINED_PARTS = (
    r"(?:\d{6,12}+:AA[\w-]{33}|[\w~.]{3}\dQ~[\w~.-]{31,34}|[MNO][\w-]{23,27}+\.[\w-]{6}\.[\w-]{27,38}"
    r"|[0-9a-f]{32}-us\d\d?)(?![\w-])"
)
_SAYS_SECRET = r"(?:sk|ak|[a-z]{0,8}key[a-z]{0,3}|api|[ps]at|tkn|token|secret|pw|oauth|live|API|KEY|[A-Z]{0,6}SECK?)"
_PART = r"(?:(?:[a-z][a-z0-9]{0,11}+|[A-Z][A-Z0-9]{0,11}+)[_.-])"
_BODY = r"[A-Za-z0-9][\w+-]{%d,}+(?:[./][\w+-]{8,}+)*+={0,2}"
# Any vendor's `prefix_BODY`. After a `telling` prefix, such as `acme_sk_`, a shorter body will do.
_PREFIXED = (
    rf"{_EDGE}(?=[A-Za-z0-9]{{2,12}}+[_.-])(?:(?P<telling>{_PART}{{0,2}}?{_SAYS_SECRET}[_.-]{_PART}{{0,2}})"
    rf"(?=[A-Za-z0-9]{{16}}){_BODY % 15}|(?P<prefix>{_PART}{{1,3}})(?=[\w-]{{0,24}}?[A-Za-z0-9]{{14}}){_BODY % 31})"
)
_VARIABLE = (
    rf"{_EDGE}(?P<name>[A-Z][A-Z0-9_]{{2,60}}+)=(?:{QUOTE})?"
    r"(?P<value>[A-Za-z0-9][\w+/-]{23,200}+={0,2})(?![\w+/.(-])"
)
_VARIABLE_HINT = rb"=(?<=[a-z0-9]{3}=)\\*+[\"'`]?(?=[a-z+_-]{0,24}+\d)[\w+/-]{24}"
# Whoever knows a webhook's address can post to it.
_WEBHOOK = (
    r"(?:/(?:web)?hooks?\.[\w.-]{1,80}+|\.webhook\.[\w.]{1,40}+|/api/webhooks(?=/\d))(?:/[a-z]{1,20}+)?/"
    r"(?P<value>[\w@/-]{20,}+)"
)
_HEX_BODY = r"^(?:[0-9a-f_.-]+|[0-9A-F_.-]+)$|(?<![^_.-])[0-9a-f]{12,}(?![^_./-])"
_NAMES_A_THING = ID_PREFIXES | word_set(
    """
    id uid user usr team acct account cus customer order ord inv invoice txn payment pi ch cs sub price product item
    doc document evt event job task trace span session chat page next cursor cache idempotency img image tmp build
    chunk index main commit node pk pub public sha md h www
    """
)
_ID_WORDS = word_set("id ids uuid cursor etag hash sha digest checksum integrity signature after before next nonce")
_POSITIONS = word_set("cache page pagination next continuation sync idempotency sort partition primary")
_LABEL_BEFORE = r"""(?<![\w-])([\w-]{2,40}+)[\\"']{0,8}+ ?[:=] ?[\\"']{0,8}+$"""


def _names_an_id(field: str) -> bool:
    parts = [word for word in words_of(field[-60:]) if not word.isdigit()] or [""]
    return parts[-1] in _ID_WORDS or (parts[-1] in ("key", "token") and not _POSITIONS.isdisjoint(parts))


def _is_vendors(found: re.Match[str]) -> bool:
    """`sk-learn-is-a-library` and `sk-ant-your-key-here` are not."""
    token = found[0]
    if not compiled(WORD_START).match(found.string, found.start()) or "xxxxxxxx" in token.lower():
        return False
    return is_random(token) or is_random(token[-24:]) or bool(compiled(r"[A-Za-z0-9]{16}|\d{8}-\w").search(token))


def _is_prefixed_secret(found: re.Match[str]) -> bool:
    """Ids have this shape too. They are told apart by their prefix (`cus_`), their label (`cursor=`) or a hex body."""
    prefix = found["telling"] or found["prefix"]
    body = found[0][len(prefix) :]
    if not _NAMES_A_THING.isdisjoint(words_of(prefix)[:2]) or not is_random(body, 0.5):
        return False
    label = compiled(_LABEL_BEFORE).search(found.string[max(found.start() - 60, 0) : found.start()])
    if label and _names_an_id(label[1]):
        return False
    if compiled(_HEX_BODY).search(body):
        return bool(found["telling"]) and len(body) >= 32 and (prefix, len(body)) != ("api-", 40)
    return bool(found["telling"]) or (len(body) <= 400 and not found.string.endswith("/", 0, found.start()))


def _is_generated_setting(found: re.Match[str]) -> bool:
    """Whatever its name, a variable that holds a long random value is a secret, unless it is an id or a checksum."""
    is_id = compiled(rf"{UUID}|[0-9a-f]{{40}}").fullmatch(found["value"]) or names_a_fact(found["name"])
    return not is_id and is_random(found["value"], 0.5)


TOKENS = (
    Pattern("key", _VENDORS, (LONG_WORD,), _is_vendors),
    Pattern("key", _EDGE + _JOINED_PARTS, (LONG_WORD,), lambda found: is_random(found[0])),
    Pattern("key", _PREFIXED, (LONG_WORD,), _is_prefixed_secret, spares=lambda field, _: _names_an_id(field)),
    Pattern("key", _VARIABLE, (_VARIABLE_HINT,), _is_generated_setting),
    Pattern("token", _WEBHOOK, (rb"k(?<=hook)s?[./]",), lambda found: is_random(found["value"][-40:], 0.5)),
)
