"""Text in source code that reaches no model: comments, log messages and errors."""

from collections.abc import Sequence

from replay.regex import compiled
from replay.sources.clues import Clue
from replay.sources.fragments import Fragment

_COMMENT = r"\s*((?:#(?!\{)|//|/?\*|--|;|<!--)[^\w{$]*\w?)"
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_TRAILING_COMMENT = rf"""(?:[^"'`]|{_STRING})*?\S\s+((?:#|//)\s\w?)"""
_STARTS_WITH_STRING = r"""\s*\w{0,2}["'`]"""
_FOR_PEOPLE = r"""[^"'`]*\b(_?(?i:log(ger|ging)?)\.\w+\(|f?[pP]rint(ln|f)?\(|console\.\w+|(puts|raise|throw|assert) )"""


def is_sent(fragment: Fragment, lines: Sequence[str], clue: Clue) -> bool:
    """A prompt's own headings and lists look like comments, but their signs are in the prompt too."""
    line = lines[index := fragment.line - 1]
    before = line.partition(fragment.text)[0]
    if comment := compiled(_COMMENT).match(line) or compiled(_TRAILING_COMMENT).match(before):
        return comment[1] in clue.text
    while index and compiled(_STARTS_WITH_STRING).match(lines[index]):  # Up to the line that opens the call.
        index -= 1
    is_call = (
        lines[index].rstrip().endswith("(") if index < fragment.line - 1 else compiled(r"""["'`]""").search(before)
    )
    return not (is_call and compiled(_FOR_PEOPLE).match(lines[index]))
