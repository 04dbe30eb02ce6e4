"""Decides from its shape whether a value is a literal secret, and not code, prose, a reference or a stand-in."""

import re
from enum import Enum, auto

from replay.masking.names import PASSWORDS, Doubt, Role, is_secret_word, qualifies, words_of
from replay.masking.randomness import UUID, is_random
from replay.masking.vocabulary import word_set
from replay.regex import compiled


class Form(Enum):
    """What the writing around a value says about it."""

    FIELD = auto()
    """Data, as in `"password": "VALUE"`."""
    LITERAL = auto()
    """Surely not a variable, as in `password = "VALUE"` or `PASSWORD=VALUE`."""
    SETTING = auto()
    """A line of a configuration file, or of a program: `password: VALUE`."""
    UNSURE = auto()
    """Code or prose as likely as not: `f(password=VALUE)`, "the password VALUE"."""


JUDGED = 256
"""Only this many characters of a value are looked at, which keeps the work linear."""

_REFERENCE = (
    # A gap, or a place in a template.
    r"\[(?:redacted|hidden):|\.\.\.|…|\*\*\*|•|(?i:xxxx)|^(?:\[[\w -]++\]|__\w+__|@\w++@|%\d*[a-z])$|[:=]%s"
    r"|\$[{(]|\{\{|#\{\w|%\(\w++\)|(?<![^\W_])\{[\w.\[\]!:()']*+\}|\{\w*+\}$|^\{\w++:|<[\w %=/.-]{2,}+>"
    # A variable.
    r"|^(?:\$[A-Z_][A-Z\d_]*+|\$[A-Za-z_][A-Za-z_:.>-]*+\d?|\$\d|%\w++%)$|:\$[A-Za-z_]|^[a-z]++_[a-z_]++="
    # Where the secret is kept.
    r"|^(?:~|\.\.?|[A-Z]:)[/\\]|^/(?:Users/|[a-z_.][a-z_.-]*+(?:/|$))|^[a-z][a-z_-]++(?:/[a-z\d_.-]++){2,}$"
    r"|^[a-z][a-z+]{1,15}+://|^(?:arn|env|file|vault|ssm|urn):|^os\.environ/|^ENC[\[(]"
    r"|\.(?:pem|key|crt|p12|json|txt|ya?ml|env|png|jpe?g|pdf|csv|html?|py|[jt]s|md|gz|zip)$"
    # A regular expression, a rule for checking, a date or a version.
    r"|^\^[\[(\\.]|\\[dwsS][+*{]|XYZabc|xyzABC|\[\^?(?:a-z|A-Z|0-9)|\.[*+]\??\)|^[a-z]++\|[a-z]++(?:[:|]|$)"
    r"|^\d{4}-\d\d-\d\d(?:[T ]\d|$)|^[~^v>=]{0,2}\d++\.\d++\.\d"
)
_STAND_INS = word_set(
    """
    your yours here example placeholder dummy fake sample mock redacted masked hidden removed omitted todo tbd
    changeme replace replaceme insert enter xxx foo bar
    """
)
_ORDINARY = word_set(
    """
    true false yes no on off none null nil nan undefined empty blank unset unknown default optional required auto
    str string text bytes bool boolean int integer number float object any char varchar list dict array value data
    self this new old current await async yield return lambda function not input output result args config options
    asc desc test ok pass fail success failure error warning info skip never always include omit same other plain basic
    wrong correct incorrect invalid valid weak strong short long secure insecure safe unsafe good bad fine right
    present absent set sent given known lost stolen forgotten broken written shown kept public private unique random
    simple complex mandatory necessary below above there different case ready clear plaintext prompt name user username
    login email authentication protection reset change manager policy field hash hashed
    least most minimum maximum characters chars letters digits
    encrypted whatever kennwort wachtwoord salasana adgangskode passord heslo parola
    """
)
"""Words of programs and of sentences about passwords, which nobody is taken to have chosen as one."""
_GRAMMAR = word_set(
    """
    a an the is are was be to of for in on at or and not no if it this that with from by as your you must should
    please cannot can will do does has have too
    """
)
# Digits that belong to a term, as in `sha256` and `32-bit`.
_TECHNICAL = (
    r"(?i)(?:sha|md|base|utf|aes|rsa|[hre]s|[ux]?int|float|latin|iso|rfc|pkcs|pbkdf|argon|oauth|ed|ipv|(?<![a-z])[bxuiv])"
    r"-?(?:[1-68]|12|16|32|64|128|256|384|509|512|25519)(?:\.\d)?(?!\d)|^\d++-?(?:bit|byte|char|character|digit|day|hour)s?"
)
_MIX = r"\d|[!@#$%^&*+?~=].|!$"
_GENERATED = r"""(?=.*\d)(?=.*[a-z])(?=.*[A-Z])(?!.*(?:\$[{(]|\{\{|\(\)|[a-z]{3}[._][a-zA-Z]{3}|://))[^\s"'`\\]{8,64}"""
_CHOSEN = (
    r"(?:\$(?=[A-Z][a-z]))?[A-Za-z]{4,20}+ ?\d{1,6}+[A-Za-z]{0,12}+[!?.#*]{0,3}"
    r"|[A-Z][a-z]{1,15}+(?:\.[A-Z][a-z]{1,15}+){2,6}"
)
_PLAINLY_WRITTEN = r"(?a)[A-Za-z][\w!#$%&*+@^~-]{5,63}"  # With none of the signs that paths and calls need.
_NUMBER = r"[-+]?\d[\d_]*+(?:\.\d++)*+(?:[eE][-+]?\d{1,3})?"
_NAME = r"[A-Za-z_][A-Za-z_./:-]*+\d?"
_EXPRESSION = r"[!&*@:+-]{0,2}+(?P<path>[A-Za-z_$][\w$]*+(?:(?:\??\.|->|::)[\w$]++)*+)(?P<call>!?[(\[<{]|[|?=]$)?"
_NAMES_A_THING = r"[a-z]{3,20}+[/:#]|0x[0-9a-fA-F]{40}$"  # A key in a store, or a wallet's address.
_ID = rf"{UUID}|[0-9a-f]{{40}}|[A-Za-z][a-z\d]{{1,19}}+[_.-].*"


def is_secret(role: Role, value: str, form: Form, *, quoted: bool) -> bool:
    """The surer the name (`role`) and the syntax (`form`) are, the less the value itself has to show."""
    if "[redacted:" in value:
        return False
    value = value[:JUDGED]
    if "\\" in value:
        value = compiled(r"\\++u([0-9a-fA-F]{4})").sub(lambda escape: chr(int(escape[1], 16)), value)
    if _is_beyond_doubt(role, value, form):
        return True
    if len(value) < (10 if role.doubt >= Doubt.SHARED else 3) or is_stand_in(value):
        return False
    if compiled(_NUMBER).fullmatch(value):
        return value.isdigit() and _is_secret_number(role, value, form)
    if role.head in ("pin", "pincode", "mnemonic"):  # These are digits, or a wallet's list of words.
        return role.head == "mnemonic" and bool(compiled(r"[a-z]{3,8}+(?: [a-z]{3,8}+){11,23}").fullmatch(value))
    if " " in value or "\n" in value:
        return role.doubt == Doubt.CHOSEN and form != Form.UNSURE and _is_passphrase(value)
    if (not quoted and _is_code(value, form)) or _is_a_secrets_name(role, value, form):
        return False
    return _is_issued(role, value) if role.doubt >= Doubt.SHARED else _is_chosen(role, value, form)


def has_passwords_shape(value: str) -> bool:
    """As `Xk9<mP2q>zz`, `Summer 2024!`, `$Welcome1`, `changeme123` and `Winter.Is.Coming` have."""
    is_chosen = compiled(_CHOSEN).fullmatch(value) and (is_mixed(value) or "." in value)
    return bool(is_chosen and PASSWORDS.isdisjoint(words_of(value))) or _is_generated(value)


def is_stand_in(value: str) -> bool:
    """As `********`, `${DB_PASSWORD}` or `your-key-here`."""
    if (len(set(value)) < 2 and not value.isdigit()) or not any(map(str.isalnum, value)):
        return True
    if len(value) >= 24 and value.isalnum() and is_random(value, 0.6):  # It may spell anything by chance.
        return False
    if compiled(_REFERENCE).search(value):
        return True
    return not _STAND_INS.isdisjoint(words_of(value)) and not is_random(value)


def is_mixed(value: str) -> bool:
    """Letters with digits or signs, as in a password and not in a word."""
    return any(map(str.isalpha, value)) and compiled(_MIX).search(compiled(_TECHNICAL).sub("", value)) is not None


def may_be_adjective(word: str) -> bool:
    return word.endswith(("ed", "ing", "ble", "ly", "ive", "ous", "ful", "less", "al", "nt", "ic", "ary", "ate", "ion"))


def is_ordinary(word: str) -> bool:
    return word in _ORDINARY or word in _GRAMMAR or is_secret_word(word)


def _is_generated(value: str) -> bool:
    return bool(compiled(_GENERATED).fullmatch(value)) and is_random(value, 0.5)


def _is_beyond_doubt(role: Role, value: str, form: Form) -> bool:
    """Where both name and syntax are sure, a secret may hold signs of code, a stand-in's word or its own label."""
    if form == Form.UNSURE or role.doubt > Doubt.ISSUED:
        return False
    if role.kind != "password":
        return _is_generated(value)
    if has_passwords_shape(value):
        return True
    if not compiled(_PLAINLY_WRITTEN).fullmatch(value) or compiled(_REFERENCE).search(value):
        return False
    if form == Form.SETTING:  # With no quotes it may be a variable, but those seldom have two digits in a row.
        return is_mixed(value) and (not value.isidentifier() or bool(compiled(r"\d\d").search(value)))
    words = set(words_of(value))  # `sample#99` and `my_db_password` count, but not `DB_PASSWORD` or `your_password`.
    is_name = value.isupper() or words <= set(role.words) | PASSWORDS or not _STAND_INS.isdisjoint(words)
    return is_mixed(value) or (role.words[-1] == role.head and len(words) > 1 and not is_name)


def _is_secret_number(role: Role, digits: str, form: Form) -> bool:
    if role.head in ("pin", "pincode", "passcode"):
        return len(digits) >= 4
    if role.doubt == Doubt.CHOSEN:
        return len(digits) >= (6 if form == Form.UNSURE else 4)
    return role.doubt == Doubt.ISSUED and len(digits) >= 8


def _is_issued(role: Role, value: str) -> bool:
    """Under a doubtful name, only a random value counts, and not one that looks like an id."""
    if not value.isascii() or not compiled(r"[A-Za-z0-9]{4}").search(value) or compiled(_NAMES_A_THING).match(value):
        return False
    if role.doubt == Doubt.BARE and (len(value) < 16 or compiled(_ID).fullmatch(value)):
        return False
    return is_random(value, 0.5 if compiled(_NAME).fullmatch(value) else 0.42)


def _is_chosen(role: Role, value: str, form: Form) -> bool:
    """Under a sure name, letters with digits or signs count, and so do random letters and some plain words."""
    is_drawn = len(value) >= 12 and value.isascii() and is_random(value, 0.5)
    is_literal = form in (Form.FIELD, Form.LITERAL)
    if compiled(_NAME).fullmatch(value) and not is_drawn:
        is_numbered = value[-1].isdigit() and value.isalnum()  # `Password1`
        if _repeats_the_name(role, value) and not (is_numbered and is_literal and role.kind == "password"):
            return False
        if not value[-1].isdigit() or (form == Form.UNSURE and not is_numbered):
            return _are_secret_words(role, value, form)
    if is_mixed(value):
        return len(value) >= (4 if is_literal and role.doubt < Doubt.SHORT else 6)
    return is_drawn or _are_secret_words(role, value, form)


def _are_secret_words(role: Role, value: str, form: Form) -> bool:
    """Whether mere words, such as `swordfish`, are a secret here."""
    words = words_of(value)
    is_lazy = value == "secret" and role.kind == "password"  # An ordinary word, but people do choose it.
    if words and not is_lazy and all(map(is_ordinary, words)) and (len(words) < 3 or form != Form.LITERAL):
        return False
    is_label = not value.isascii() and not (value.islower() and max(value) < "\u0250")  # A form's "Contraseña"
    is_path = "/" in value or value.count(".") > 1 or not value[0].isalpha()
    if is_label or is_path or (len(role.words) > 3 and role.kind != "password"):
        return False
    if form == Form.FIELD:
        is_likely = role.doubt == Doubt.ISSUED or (len(role.words) == 1 and len(value) > 5)
        return role.doubt == Doubt.CHOSEN or (is_likely and not (len(value) < 12 and may_be_adjective(value)))
    if role.doubt == Doubt.ISSUED:
        return form == Form.LITERAL and len(value) >= 12 and not any(map(is_secret_word, words))
    return role.doubt == Doubt.CHOSEN and form != Form.UNSURE and len(value) >= 4


def _is_a_secrets_name(role: Role, value: str, form: Form) -> bool:
    """As `S3_API_KEY` or `PKCS7PrivateKey`, whose digits would make it pass for a password."""
    if not value.isidentifier() or value[-1].isdigit() or len(words := words_of(value)) < 3:
        return False
    if not any(len(word) > 2 and is_secret_word(word) for word in words[1:]) or is_random(value, 0.6):
        return False
    return form != Form.LITERAL or value.isupper() or set(role.words) <= set(words)


def _repeats_the_name(role: Role, value: str) -> bool:
    """As in `ACCESS_TOKEN = "access_token"` or `"api_key": "OPENAI_API_KEY"`."""
    words = [word for word in words_of(value) if not word.isdigit()]
    if value.isupper() and "_" in value:
        return True
    if {"my", "super"}.intersection(words):
        return False
    if "".join(words) in "".join(role.words) or set(words) <= set(role.words) or value.lower() in PASSWORDS:
        return True
    others = set(words) - set(role.words)
    is_plain = len(role.words) > 1 or all(is_ordinary(word) or qualifies(word) for word in others)
    return set(role.words) <= set(words) and is_plain


def _is_passphrase(value: str) -> bool:
    """As "purple otter juggles teapots" or "blue sky99", but not a sentence such as "Enter your password"."""
    words = value.split(" ")
    plain = [word.strip(".,:;!?()").lower() for word in words]
    if len(words) > 24 or "" in plain or any(map(is_secret_word, plain)):
        return False
    grammar = sum(word in _GRAMMAR for word in plain)
    if any(len(word) >= 4 and is_mixed(word) for word in plain) or words[-1].isdigit():
        return not grammar
    if not (value.isascii() and value.replace(" ", "").isalnum()):
        return False
    ordinary = sum(map(is_ordinary, plain))
    if value.islower():
        return 3 * grammar < len(plain) and 2 * ordinary < len(plain)
    return value.istitle() and len(plain) > 3 and ordinary < 2


def _is_code(value: str, form: Form) -> bool:
    """Whether a value without quotes is a variable, an attribute or a call, as `args.token` is."""
    if value[0] in "([{<":
        return True
    found = compiled(_EXPRESSION).match(value)
    if not found or not (found["call"] or found.end() == len(value)):
        return False
    path = found["path"]
    parts = re.split(r"\W+", path)
    if any(len(part) >= 8 and is_random(part, 0.42 if is_mixed(part) else 0.55) for part in parts):
        return False
    if found["call"]:
        return len(parts) > 1 or not is_mixed(path) or value[-1] in "([)]"
    if len(parts) > 1 and not path.endswith("$"):
        return not parts[-1][0].isdigit() and (form != Form.LITERAL or not is_mixed(path))
    if path.isupper() and "_" in path:
        return True
    if form == Form.LITERAL or (is_mixed(path) and not ("_" in path and compiled(_NAME).fullmatch(path))):
        return False
    return form == Form.UNSURE or path != value or path[0] == "_" or not path[1:].islower()
