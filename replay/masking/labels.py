"""The ways in which texts tie a name to a value, and what each way says about the value."""

import re
import string

from msgspec import Struct

from replay.masking.names import qualifies
from replay.masking.pattern import LINE_BREAK, LINE_NUMBER, QUOTE
from replay.masking.values import JUDGED, Form, is_ordinary, may_be_adjective
from replay.regex import compiled

_COLOUR = r"(?:(?:\x1b|\\{1,8}+u001b)\[[\d;]{0,12}+[mK]){0,4}+"
_INDENT = r"(?:[ \t]|\\{1,8}+t){0,80}+"
_NEXT_LINE = rf"{_INDENT}{LINE_BREAK}{_INDENT}(?:{LINE_NUMBER}{_INDENT})?"
_OPENS = rf"(?=[a-zA-Z@]{{0,2}}{QUOTE})"
_LINKS = {
    # `name: PASSWORD` and then `value: `, in YAML, JSON, XML or HCL.
    "pair": rf"[ ,:{{>]{{0,40}}+(?:</\w{{1,12}}>)?(?:{_NEXT_LINE})?(?:<(?:value|string)>|(?:{QUOTE})?"
    rf"(?:[A-Za-z]{{0,12}}Value|value|default(?= *+[:=] )|content(?==))(?:{QUOTE})? {{0,8}}[:=] {{0,8}}+)",
    # `password: str = "`, but not a tag's attribute.
    "declared": rf"(?:\[\d{{0,4}}\]| ?: ?[\w&\[\]<>.?]{{1,40}}+(?: \| \w{{1,20}}+)?(?= =)| \w{{1,12}}+(?= =))"
    rf" ?= ?{_OPENS}",
    # `password = ` or `password: `. With `below`, the value is on the next line, in a list, or in `SecretStr(`.
    "assigned": rf"{_INDENT}(?P<sign>:=|=>|[?+]=|[=!]==?|=|:-|:(?!:)|：|<-)\*{{0,2}}{_COLOUR}(?P<space>{_INDENT})"
    rf"{_COLOUR}(?P<below>(?:[|>][+-]?|[(\[\\])?{_NEXT_LINE}(?:- )?|\[ ?{_OPENS}"
    rf"|[\w:.]{{0,30}}(?:Str|String|Secret|::from|::new)\({_OPENS})?",
    # `<password>`
    "element": r"""(?: \w{1,20}+=\\*+"[^"<>\\]{0,200}+\\*+"){0,4}>(?:<!\[CDATA\[)?""",
    # `setPassword(`, `getenv("PASSWORD", ` or `env.PASSWORD || `, before a quote.
    "argument": rf"(?:(?:\)\.(?:fill|type|send_?[kK]eys))?\(|,(?:{_NEXT_LINE})? ?(?:default ?= ?)?"
    rf"|\)? ?(?:\|\||\?\?|or) ?){_OPENS}",
    # "password for the admin account is "
    "said": r"(?: (?:for|of|on|to|in|at|I|you|we)(?: [^\s\"\\:]{1,40}+){1,5}?)??"
    r"(?:(?: here| has been| will| should| was)? (?:(?:re)?set to|changed to|is|was|be|ist|est|es|é)|['’]s|(?=: )"
    r"| to(?= [a-zA-Z]{0,40}+[^a-zA-Z ])(?! \S{1,80}+ (?:is|was) ))(?: now| still| just)?:? \*{0,2}",
    # `--password `, or the next cell of a table.
    "beside": rf"(?: [|–—-]| ->)?(?=[ \t]|\\{{1,8}}+t){_INDENT}",
}
LINK = (
    rf"(?P<rest>[\wñ-]{{0,48}}+(?:\.[\w-]{{1,48}}+){{0,3}}+){_COLOUR}(?P<closed>{QUOTE}(?!s ))?\]?\*{{0,2}}+(?:"
    + "|".join(f"(?P<{name}>{link})" for name, link in _LINKS.items())
    + ")"
)
"""From anywhere in a name to the start of its value. `rest` is the rest of the name, and `closed` its closing quote."""
NEXT_ITEM = rf"(?:{QUOTE})?(?:, ?(?:{_NEXT_LINE})?{_OPENS}|{_NEXT_LINE}- )"

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_ESCAPE_BEFORE = r"\\[nrt]|\\u[0-9a-fA-F]{4}|\[[\d;]{0,12}[mK]|%[0-9A-F]{2}"
_ENDS_LINE = rf"[ \t]{{0,80}}+(?:$|#|\x1b|{LINE_BREAK}(?!{_INDENT}[}})])|{QUOTE}(?:$|[,}}\]\s]))"
_NEXT_SETTING = r"[;&,][\w .-]{1,40}+=|</|\]\]>|[，。]"
_SETS_NEXT_WORD = r"(?:machine \S+?|default)(?:\s|\\n)++login \S+?(?:\s|\\n)++$|\b(?:ENV|setenv|setx) $"


class Label(Struct, frozen=True, gc=False):
    """A name in a text, with the match of `LINK` that leads to its value."""

    name: str
    before: str
    """A little of what stands before the name."""
    link: re.Match[str]

    @property
    def is_flag(self) -> bool:
        return self.name.startswith("-")

    @property
    def is_real(self) -> bool:
        """Whether the text before the name fits the link: `password>` needs its `<`."""
        link = self.link
        if link["element"]:
            return compiled(r"<(?:\w+:)?$|(?:key|name)=\\*[\"']$").search(self.before[-24:]) is not None
        if link["argument"]:
            return link["argument"][0] != "," or bool(link["closed"])
        # Between colons, it is a part of a placeholder, of an ARN, or of a key in a store.
        return not (link["sign"] == ":" and not link["space"] and self.before.endswith(":"))

    @property
    def sets_argument(self) -> bool:
        """`setPassword("...")`, `getenv("PASSWORD", "...")` and `"--password", "..."`, but not `get_secret("...")`."""
        if self.link["argument"] == "(":
            return self.name.rpartition(".")[2].lower().startswith(("set", "with", "password"))
        return self.is_flag or (self.name.isupper() and self.before.rstrip("\\\"' ").endswith("("))

    def quoted_form(self) -> Form:
        link = self.link
        if link["pair"] or (link["closed"] and link["sign"] == ":" and not link["below"]):
            is_a_choice = self.before.rstrip("\\\"'").endswith("? ")  # `hidden ? "password" : "text"`
            return Form.UNSURE if is_a_choice else Form.FIELD
        if link["argument"]:
            return Form.LITERAL if self.sets_argument else Form.UNSURE
        if link["beside"]:
            is_statement = self.name.isupper() or self.is_flag or self.before.rstrip(" \t")[-1:] in ("", "\n")
            return Form.LITERAL if is_statement and not link["closed"] else Form.UNSURE
        return Form.UNSURE if link["below"] and self.name.endswith("s") else Form.LITERAL

    def bare_form(self, value: str, stop: int) -> Form:
        """For a value without quotes, which ends at `stop`."""
        link, after = self.link, self.link.string[stop : stop + 5]
        ends_line = compiled(_ENDS_LINE).match(link.string, stop) is not None
        if link["element"]:
            return Form.LITERAL
        if link["said"]:
            is_last = ends_line or after.startswith((".", ",", " and "))
            return Form.SETTING if is_last and self._is_told(value) else Form.UNSURE
        if link["beside"]:
            return Form.LITERAL if self._takes_next_word(value, after, ends_line=ends_line) else Form.UNSURE
        if link["sign"] == "=" and not link["space"] and not link["below"]:
            is_argument = after.startswith((",", ")")) or (
                self.before.endswith(("(", ", ")) and not self.name.isupper()
            )
            if is_argument or self._is_attribute:
                return Form.UNSURE
            is_shell = self.name.isupper() or self.is_flag or self.before.endswith(("?", "&", ";"))
            return Form.LITERAL if is_shell or (ends_line and self._starts_line) else Form.SETTING
        if link["below"]:
            is_setting = link["below"][0] in "|>"
        elif link["sign"] == "=":
            is_setting = self._starts_line and not link["closed"] and "_" not in value and not self._is_attribute
        else:
            is_setting = bool(link["pair"] or (link["sign"] == ":" and link["space"] and not link["closed"]))
        return Form.SETTING if is_setting and ends_line else Form.UNSURE

    def trimmed(self, value: str) -> str:
        """A bare value without the syntax that follows it, such as `&next=1`, `</password>` or a full stop."""
        if self.before.endswith(("?", "&")):
            end = "[&#<]"
        else:
            is_variable = self.name.isupper() and self.link["sign"] and not self.before.endswith((";", ","))
            end = r";\w{2,40}+=|</" if is_variable else _NEXT_SETTING
        value = compiled(end).split(value, maxsplit=1)[0]
        value = value.rstrip(".,;" if self.link["assigned"] or self.link["pair"] else ".,;:?*")
        for opening, closing in ("()", "[]", "{}", "<>", "()"):
            if opening not in value:
                value = value.rstrip(closing)
        return value.rstrip(".,;")

    def is_verb(self, value: str) -> bool:
        """As in "pass `strict=True`" and a test runner's "PASS: test_login2"."""
        if self.name.lower() != "pass" or self.link["closed"] or self.link["sign"] == "=":
            return False
        if self.link["sign"]:
            return bool(compiled(r"(?i)test|[/:]|\.\w+$").search(value[:JUDGED]))
        is_password = compiled(r"(?=.*\d(?:.*\d|\W*$))[A-Za-z0-9!@#$%^&*]{6,40}").fullmatch(value[:41])
        return self.name.isupper() or not is_password

    @property
    def _starts_line(self) -> bool:
        return self.before[-1:] in ("", "\n", "\t", "→", '"') or self.before.endswith(("\\t", "\\u2192"))

    @property
    def _is_attribute(self) -> bool:
        return self.name.startswith(("self.", "this.")) or self.name[1:2] == "."

    def _is_told(self, word: str) -> bool:
        """As in "my password is swordfish", but not "the password is expired" or "the secret is patience"."""
        if "pass" not in self.name.lower() or not self.link["said"].endswith(("is ", "was ", ": ", "now ")):
            return False
        has_owner = compiled(r"(?i)\b(?:my|our|the|his|her|their|your) (?:\w+ )?$").search(self.before[-30:])
        return bool(has_owner) and len(word) > 5 and not may_be_adjective(word)

    def _takes_next_word(self, word: str, after: str, *, ends_line: bool) -> bool:
        """A flag, a directive such as `requirepass`, or an entry of `.netrc` or a Dockerfile."""
        if word.startswith("-") or is_ordinary(word.lower()) or (word.isupper() and word.isalpha()):
            return False
        if self.is_flag:
            return ends_line or after.startswith((" -", " \\"))
        is_directive = self.name[1:].lower().endswith("pass") and ends_line and self._starts_line
        return is_directive or compiled(_SETS_NEXT_WORD).search(self.before) is not None


def label_of(link: re.Match[str]) -> Label:
    """`link` starts at a stem inside the name, so this reads back to the name's start: "API key" from "key: "."""
    text, stem = link.string, link.start()
    near = text[max(stem - 100, 0) : stem]
    start = len(before := near.rstrip(_NAME_CHARACTERS))
    if before.endswith(("\\", "[", "%")) and (escape := compiled(_ESCAPE_BEFORE).match(near, start - 1)):
        start = escape.end()
        before = before[:-1] + "\n" if escape[0] == "\\n" else near[:start]
    name = near[start:] + link["rest"]
    if before.endswith(" ") and name.isalpha():
        rest = before[:-1].rstrip(string.ascii_letters)
        word = before[len(rest) + rest.endswith("\\") : -1]
        if qualifies(word.lower()):
            return Label(f"{word} {name}", before[: -len(word) - 1], link)
    return Label(name, before, link)
