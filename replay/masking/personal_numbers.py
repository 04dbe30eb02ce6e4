"""National ids, and bank, card and phone numbers: known by a checksum, by their shape, or by a label."""

import re
from collections.abc import Callable, Iterator

from replay.masking.fields import Place
from replay.masking.names import words_of
from replay.masking.pattern import SIX_DIGITS, WORD_START, Pattern, Span
from replay.regex import compiled

_START = rf"{WORD_START}(?<![\w.][-_.])"
_END = r"(?![A-Za-z0-9]|[-_.]\d)"
_NUMBER = r"(?:number|num|no|nr|id|code|card)"
_LABELS = {
    "national-id": r"ssn|social (?:security|insurance)|national (?:insurance|id|identity|identification)|nino|passport"
    r"|tax (?:payer )?(?:id|identification|file|number|reference)|i?tin|ein|tfn|utr|nhs|medicare|aadhaa?r|bsn|pesel"
    r"|personnummer|cpf|cnpj|dni|nie|nif|nir|nric|curp|steuer (?:id|nummer)|drivers? (?:s )?licen[cs]e|driving licence"
    rf"|(?:ni|sin|pan|personal|identity|citizen|resident) {_NUMBER}|id (?:card|number)|sin$",
    "bank": r"iban|bban|clabe|bsb|aba|sort code|routing|kontonummer|(?:bank|checking|savings) (?:account|acct)"
    r"|(?:account|acct|a c|transit) (?:number|num|no|nr)",
}
_ANY_NUMBER = rf"(?=[A-Z\d]){_START}[A-Z]{{0,5}}+\d(?:[A-Z\d]|[ ./-](?=\d)){{5,30}}+(?:[ -][A-Z]\b)?{_END}"
_IBAN = (
    rf"(?=[A-Z]{{2}}\d\d){_START}[A-Z]{{2}}\d\d(?:[A-Z\d]{{11,30}}+"
    r"|(?:[ -][A-Z\d]{4}\b){2,7}+(?:[ -][A-Z\d]{1,3}\b)?)(?!\w)"
)
_GAP = "[ .\u00a0\u202f\u2010-\u2013-]"
_CARD = (
    rf"(?=[2-6]){WORD_START}(?<!\d\.)[2-6]\d{{3}}"
    rf"(?:\d{{9,15}}|(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}})(?![A-Za-z0-9])"
)
_PHONE = (
    rf"(?=[+(\d]){WORD_START}(?<![\d+][.-])(?:\+[1-9](?:{_GAP}?\(?\d\)?){{7,14}}"
    rf"|(?:1{_GAP})?(?:\([2-9]\d\d\){_GAP}?|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}"
    rf"|\(?0[1-9]\d{{0,3}}\)?[ /-](?:\d{{3,4}}[ -]?\d{{3,4}}|\d\d(?: \d\d){{3}}))(?![A-Za-z0-9]|[.:-]\d)"
)
_LABELLED_PHONE = (
    r"""(?i:phone|mobile|\btel|\bfax)(?i:[ _]?(?:number|no))?(?: is)?[\\"' :=.#]{1,8}"""
    r"(?P<value>\+?\(?\d(?:[ ()./-]{0,2}\d){6,14})"
)
_PHONE_FIELD = re.compile(r"(?i)(?:phone|mobile|^tel|^fax)(?:_?number)?$")


def _digits(text: str) -> list[int]:
    return [int(character) for character in text if character.isdigit()]


def _passes_luhn(found: re.Match[str]) -> bool:
    digits = _digits(found[0])[::-1]
    return (sum(digits[::2]) + sum(sum(divmod(digit * 2, 10)) for digit in digits[1::2])) % 10 == 0


def _is_cpf(found: re.Match[str]) -> bool:
    digits = _digits(found[0])
    return all(
        sum(d * (size + 1 - at) for at, d in enumerate(digits[:size])) * 10 % 11 % 10 == digits[size]
        for size in (9, 10)
    )


def _is_dni(found: re.Match[str]) -> bool:
    number = found[0][:8].translate(str.maketrans("XYZ", "012"))
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(number) % 23] == found[0][-1]


def _is_chinese_id(found: re.Match[str]) -> bool:
    values = [10 if character == "X" else int(character) for character in found[0]]
    return sum(value * pow(2, 17 - at, 11) for at, value in enumerate(values)) % 11 == 1


class _Ibans(Pattern):
    def spans(self, text: str) -> Iterator[Span]:
        """A word in capitals may follow the last group, so the checksum decides where the number ends."""
        for match in self.regex.finditer(text):
            written = match[0]
            while len(plain := re.sub("[ -]", "", written)) >= 15:
                if int("".join(str(int(each, 36)) for each in plain[4:] + plain[:4])) % 97 == 1 and len(plain) <= 34:
                    yield match.start(), match.start() + len(written), self.kind
                    break
                written = written.rpartition(" ")[0]


class _LabelledNumbers(Pattern):
    """Any number after a label such as "Passport No.", or in a field of such a name."""

    def spans(self, text: str) -> Iterator[Span]:
        for found in self.regex.finditer(text):
            if len(_digits(found[0])) >= 4 and (kind := _kind_after(text[max(found.start() - 60, 0) : found.start()])):
                yield *found.span(), kind

    def spans_at(self, place: Place, text: str) -> list[Span]:
        is_number = 6 <= len(text) <= 42 and len(_digits(text)) >= 6 and "[redacted:" not in text
        if is_number and (kind := _kind_after(place.subject or place.field)):
            return [(0, len(text), kind)]
        return [(0, len(text), "phone")] if _PHONE_FIELD.search(place.field) and any(map(str.isdigit, text)) else []


def _kind_after(before: str) -> str:
    """The kind of number that this text announces, if any: "bank" after "my sort code is "."""
    label = " ".join(words_of(re.sub(r"\\[nrt]", " ", before[-60:]).replace("#", " no ")))
    label = re.sub(r"(?: (?:is|was))?$", "", label, count=1)
    if before.endswith("(") and before[-2:-1].islower():  # `sin(0.52359)`
        return ""
    for kind, names in _LABELS.items():
        if compiled(rf"\b(?:{names})(?: {_NUMBER}){{0,2}}$").search(label):
            return kind
    return ""


def _national(shape: str, is_valid: Callable[[re.Match[str]], bool] | None = None) -> Pattern:
    return Pattern("national-id", rf"(?=[A-Z\d]){_START}(?:{shape}){_END}", (SIX_DIGITS,), is_valid)


PERSONAL_NUMBERS = (
    _Ibans("bank", _IBAN, (SIX_DIGITS,)),
    _national(r"(?!000|666)\d{3}-(?!00)\d\d-(?!0000)\d{4}"),  # The United States
    _national(r"\d{3}\.\d{3}\.\d{3}-\d\d", _is_cpf),  # Brazil
    _national(r"[\dXYZ]\d{7}-?[A-Z]", _is_dni),  # Spain
    _national(r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]", _is_chinese_id),
    _national(r"[A-Z]{2}(?: ?\d\d){3} ?[A-D]|[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]"),  # Britain, and Italy
    _LabelledNumbers("national-id", _ANY_NUMBER, (SIX_DIGITS,)),
    Pattern("card", _CARD, (SIX_DIGITS,), _passes_luhn),
    Pattern("phone", _PHONE, (SIX_DIGITS,)),
    Pattern("phone", re.compile(_LABELLED_PHONE), (b"phone", b"mobile", b"tel", b"fax")),
)
