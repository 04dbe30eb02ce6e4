"""Cuts a source file of any language into the texts that it could put into a prompt, and the holes between them.

It is cut at every quote, escape and line end, so each fragment of a string appears whole in what the program sends.
Cutting too often does no harm, and fragments of code are simply not found there.
"""

from collections.abc import Iterator

from msgspec import Struct

from replay.regex import compiled

_CUTS = r"""(?x)
    (?P<edge>
        (?: (?<![\w'’\\]) [fFrRbBuUs]{1,2} )? (?: \\*["`] | (?<!\w)' | '(?!\w) | (?<=\b[fFrRbBuU])' )
      | \{%[^\n]{0,200}?%\} | \{\{-?\s*(?:[\#/^!]|else|end|if\ |range\ )[^\n{}]{0,200}\}\}  # A template's conditions.
    )
  | (?P<hole>
        \{\{[^\n{}]{1,200}\}\} | <%=[^\n]{1,200}?%>
      | __[A-Z][A-Z_]{0,40}__ | <<\w{1,40}>> | \[\[\w{1,40}\]\] | (?<=:\ )\[[A-Z_]{2,40}\]  # For `replace`.
      | (?<=["'])\.join\(
      | [$\#]\{[^\n{}]{0,200}(?:\{[^\n{}]{0,200}\}[^\n{}]{0,200})?\}
      | \{ (?! \s | \W?\w+\W?:\s | ["']\w+["']: ) [^\n{}]{0,200} \}  # Not an object such as {"role": "system"}.
      | %(?:\(\w+\)|\d\$)?[-+.\d]{0,8}[A-Za-z](?![a-z]) | \$\(?[A-Za-z_][\w.]*(?<!\.) | \\\([^\n"]{1,200}\)
    )
  | (?P<newline> \n )
  | \\(?:u\w{4}|x\w\w|.)
"""
_JOINING = r"(\s*\+\s*|\s+(\.\.?|<<|<>|\|\||&|~)\s+)"
_AFTER_STRING, _BEFORE_STRING = rf"{_JOINING}[\w$(]", rf"[\w)\]]{_JOINING}$"
_KEY = r"^\s*(- )?[\w.-]+(:\s|\s*=)"
_NOT_LETTERS = r"[\W_]+"


class Fragment(Struct, frozen=True, gc=False):
    letters: str
    """Its letters and digits, since spaces and signs are spelled in too many ways. Empty for a hole."""
    text: str
    line: int
    opens: bool
    """A quote, or a template's condition, lies between it and the fragment before."""

    @property
    def is_hole(self) -> bool:
        return not self.letters


def letters_of(text: str) -> str:
    return compiled(_NOT_LETTERS).sub("", text)


def fragments_of(source: str, *, has_keys: bool) -> list[Fragment]:
    """With `has_keys`, as in YAML, a text may follow its name with no quote."""
    fragments: list[Fragment] = []
    opens = False
    for text, line, before, after, cut in _pieces(source):
        if has_keys and before == "newline" and (key := compiled(_KEY).match(text)):
            text, opens = text[key.end() :], True
        if letters := letters_of(text):
            # A value that is joined to a string, as `now` is in `"It is " + now`.
            is_code = opens and bool(compiled(_AFTER_STRING).match(text))
            is_code |= (opens or after == "edge") and bool(compiled(_BEFORE_STRING).search(text[-40:]))
            fragments.append(Fragment("" if is_code else letters, text, line, opens and not is_code))
            opens = False
        if after == "hole":
            fragments.append(Fragment("", cut, line, opens))
        opens = after == "edge" or (opens and after != "hole")
    return fragments


def _pieces(source: str) -> Iterator[tuple[str, int, str | None, str | None, str]]:
    """Each with its line, the kinds of cut on its two sides, and the second of those."""
    start, line, before = 0, 1, "newline"
    for cut in compiled(_CUTS).finditer(source + "\n"):
        yield source[start : cut.start()], line, before, cut.lastgroup, cut[0]
        start, line, before = cut.end(), line + (cut.lastgroup == "newline"), cut.lastgroup or ""
