"""Decides from the words of a name whether it names a secret: `api_key` does, `api_key_id` and `sort_key` do not."""

import re
from enum import IntEnum
from functools import lru_cache

from msgspec import Struct

from replay.masking.vocabulary import word_set


class Doubt(IntEnum):
    """How much a value has to look like a secret before we believe its name."""

    CHOSEN = 0
    """`password`: people choose these, so a plain word will do."""
    ISSUED = 1
    """`api_key`: surely a secret, but seldom a plain word."""
    SHORT = 2
    """`pass`: a password or something else, so it takes letters with digits or signs."""
    SHARED = 3
    """`stripe_key`: the word has other senses, so the value must look random."""
    BARE = 4
    """`key`: so common that a UUID or a commit's hash under it is an id."""


class Role(Struct, frozen=True):
    """What a name says about its value."""

    kind: str
    doubt: Doubt
    head: str
    """The word that makes it a secret, such as `key` in `stripe_key`."""
    words: tuple[str, ...]


PASSWORD = Role("password", Doubt.CHOSEN, "password", ("password",))

_WORD = re.compile(r"[A-Z]?[a-zñ]+|[A-Z]+(?![a-z])|\d+")
PASSWORDS = word_set("password passwd passphrase passcode passwort passe senha contraseña contrasena seedphrase")
_SHORT_PASSWORDS = word_set("pass pwd pw")
_HEADS = {
    **dict.fromkeys(PASSWORDS, ("password", Doubt.CHOSEN)),
    **dict.fromkeys((*_SHORT_PASSWORDS, "pin", "pincode"), ("password", Doubt.SHORT)),
    **dict.fromkeys(("secret", "psk"), ("key", Doubt.CHOSEN)),
    **dict.fromkeys(("key", "credential", "cred", "pepper", "mnemonic"), ("key", Doubt.SHARED)),
    **dict.fromkeys(("token", "auth", "oauth", "cookie", "bearer", "pat"), ("token", Doubt.SHARED)),
    **dict.fromkeys(("authorization", "authorisation", "authentication"), ("token", Doubt.SHARED)),
}

# Where one of these words may be, as hints. They are looked for in every new text, so they refuse at once what cannot
# be a label: a word in prose ("key ideas are"), or in code (`key)`, `key.lower(`, `key = name,`).
_GAP = rb"(?: |\n|\\n)"
_PROSE = rb"%b(?!(?:is(?! no)|was|to|for|of|on|i|you|we|will|has|here) )[a-z]{1,15}+%b[a-z]" % (_GAP, _GAP)
_CODE = (
    rb"(?:\(?\)|\](?! ?=)|, (?!value:)[a-z_]{2}|\.[a-z_]++[(),]"
    rb"| ?[=:] ?[a-z_.]{1,11}+(?:[\[,)\n]|\\n|\((?![bf]?[\\\"'])))"
)
_TOKEN = rb'(?<=tok)en(?!s_|s": ?[\d{n]|count|iz)'  # Not a reply's counts of tokens.
_SHORT_WORDS = rb"w(?:d|(?![a-z]))|(?<![a-z]p)(?:in|at|sk)(?![a-z])|incode|epper"
STEMS = (
    rb"k(?:(?:ey(?!word|error|board)|%b)(?![a-z_]{0,20}+(?:%b|%b))|(?<=cook)ie)" % (_TOKEN, _PROSE, _CODE),
    rb"p(?:ass(?!e[ds]|i[nv]|age|(?<= pass)(?:\n|\\n|%b))|(?:%b)(?![a-z]{0,20}+%b))" % (_PROSE, _SHORT_WORDS, _PROSE),
    rb"se(?:cret|nha|(?<=contrase)|ed[ _-]?phrase)",
    rb"auth(?!or(?!i[sz]ation))",
    rb"cred(?:s|ential)",
    rb"bearer",
    rb"mnemonic",
)

_JOINED = re.compile(r"(.+?)(password|passwd|passphrase|secret|token|key|pass|pwd|pw|auth)s?")
_SURE = word_set(
    """
    api access auth authorization oauth bearer refresh secret private client app application master admin root signing
    encryption license licence subscription account security personal bot deploy service shared hmac jwt
    """
)
"""Before `key` or `token`, these leave no doubt."""
_ACCOUNTS = _SURE | word_set(
    """
    db database sql mysql pg postgres mongo redis rabbitmq ldap bind smtp imap mail email ftp sftp ssh vpn wifi proxy
    user login sudo store keystore key require new old
    """
)
"""Before `pass`, these make it a password."""
_NOT_SECRET = {
    "key": word_set(
        """
        id cache sort primary foreign idempotency idempotence partition range hash row column object
        public pub publishable site lookup dedup dedupe deduplication routing shard group unique index composite
        natural surrogate business evaluated start next last continuation cursor page file blob bucket
        issue project translation message item entity record node parent correlation affinity lock job task thread
        conversation trace query host gpg
        """
    ),
    "token": word_set(
        """
        page paging pagination next previous prev continuation continue cursor sync delta resume resumption scroll
        idempotency cancel cancellation change request lock forward backward start starting end stop eos bos pad unk
        sep cls mask special max input output public
        """
    ),
}
"""Before `key` or `token`, these make it no secret."""
_ABOUT = word_set(
    """
    is has use no show hide ask prompt enter forgot reset change invalid wrong incorrect missing empty weak bad
    err error msg label lbl btn field type hint help num existing
    """
)
"""First in a name, these mostly make it a switch, a message or a label."""
_DESCRIBING = word_set(
    """
    id ids uuid guid name names file filename path dir url uri endpoint arn ref type kind length len size count limit
    version fingerprint thumbprint digest sha checksum etag address prefix suffix pattern regex format header field
    label algorithm alg mode method policy expiry expires at time index provider domain host user username tag
    nonce
    """
)
"""After the secret's word, these name a fact about it."""
_FACTS = _DESCRIBING | _NOT_SECRET["key"] | word_set("md sum commit rev revision integrity signature cert")
_STILL_THE_SECRET = word_set(
    """
    value val data base hex b raw str string text plain plaintext bytes confirm confirmation again repeat
    prod production dev staging test live old new primary secondary
    """
)


def words_of(name: str) -> list[str]:
    """From snake, kebab, camel, dotted or upper case."""
    return [word.lower() for word in _WORD.findall(name)]


def role_of(name: str) -> Role | None:
    """None if it names no secret."""
    return _role_of(name) if 1 < len(name) <= 128 else None


def is_secret_word(word: str) -> bool:
    return word in _HEADS or word.removesuffix("s") in _HEADS


def names_a_fact(name: str) -> bool:
    """As `BUILD_ID`, `IMAGE_DIGEST` and `PUBLIC_KEY` do."""
    return not _FACTS.isdisjoint(words_of(name))


def qualifies(word: str) -> bool:
    """Whether the word, written apart as in "API key" or "page token", is part of the name that follows."""
    return word in _ACCOUNTS or word in _NOT_SECRET["key"] or word in _NOT_SECRET["token"]


@lru_cache(maxsize=2048)
def _role_of(name: str) -> Role | None:
    words = [part for word in words_of(name) if not word.isdigit() for part in _unjoined(word)]
    at = max((index for index, word in enumerate(words) if is_secret_word(word)), default=-1)
    if at < 0:
        return None
    head, before = words[at], words[at - 1] if at else ""
    is_plural, after = head not in _HEADS, [word for word in words[at + 1 :] if word not in _STILL_THE_SECRET]
    head = head[:-1] if is_plural else head
    kind, doubt = _HEADS[head]
    if before in _NOT_SECRET.get(head, ()) and not {"api", "secret", "private"}.intersection(words[:at]):
        return None
    if name in ("ClientToken", "clientToken"):  # What AWS calls an idempotency key.
        return None
    if not _DESCRIBING.isdisjoint(after) and (head, after) != ("secret", ["id"]):
        return None
    if head in ("key", "token") and (before in _SURE or (before, head) == ("id", "token")):
        doubt = Doubt.CHOSEN if before == "secret" else Doubt.ISSUED
    elif head in _SHORT_PASSWORDS and (before in _ACCOUNTS or (name.isupper() and not after and head != "pwd")):
        doubt = Doubt.CHOSEN
    elif head == "key" and before in ("", "self", "this"):
        doubt = Doubt.BARE
    if after or (at and words[0] in _ABOUT) or (is_plural and kind != "password"):
        doubt = max(doubt, Doubt.SHORT if head in PASSWORDS and "." not in name else Doubt.SHARED)
    return Role(kind, doubt, head, tuple(words))


def _unjoined(word: str) -> tuple[str, ...]:
    """`PGPASSWORD` and `apikey` are two words each, but `monkey` and `bypass` are one."""
    if is_secret_word(word) or not (parts := _JOINED.fullmatch(word)):
        return (word,)
    is_compound = len(parts[2]) > 4 or parts[1] in _ACCOUNTS or parts[1].endswith(("api", "access", "secret"))
    return (parts[1], word[len(parts[1]) :]) if is_compound or parts[1] in ("basic", "priv", "pass") else (word,)
