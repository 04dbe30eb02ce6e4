"""Keeps one conversation's text out of another's requests.

A rewrite copies from each call's parent. But two customers who both begin with "Hi" look like one conversation, and
the second one's request must not get the first one's name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from xxhash import xxh32_hexdigest

from replay.analysis.stages import JudgedCall
from replay.model.blocks import Block
from replay.model.jsontext import Json, dumps, loads, members
from replay.rerun.fixes.drafts import Pieces, is_writable, relinked
from replay.rerun.fixes.prompts import own_pieces, with_pieces

_WORD = re.compile(r"\[(?:redacted|hidden):[\w:-]{1,60}\]|(?P<word>[^\W_]+)")
_BEYOND_STOCK = 1000  # A stock answer can be long, and a log may show it only once.


class Kinship:
    """How sure it is that each call is of its parent's conversation."""

    def __init__(self, calls: Sequence[JudgedCall]) -> None:
        self._authors = Counter[int]()
        """By a block's key or id, how many conversations came up with it."""
        for judged in calls:
            prompt = judged.prompt
            for block in (*(block for _, block in prompt.blocks_from(prompt.newest_turn)), *judged.reply.blocks):
                # Saying it again within one conversation does not count.
                is_own = block.key in self._authors and block.key in prompt.keys[: prompt.newest_turn]
                self._authors.update(() if is_own else {block.key, block.ident})
        self.strangers: set[JudgedCall] = set()
        """The calls that share no text with their parent that other conversations lack."""
        self.doubtful: set[JudgedCall] = set()
        """Those, and the calls that share too little of it to rule out chance."""
        for judged in calls:
            if judged.parent and not judged.held_from:
                self._judge(judged, judged.parent)

    def _judge(self, judged: JudgedCall, parent: JudgedCall) -> None:
        size = 0
        for block in self._only_theirs(judged, parent):
            size += block.size
            if size >= _BEYOND_STOCK or (block.ident != block.key and self._authors[block.ident] == 1):
                return
        self.doubtful.add(judged)
        if not size:
            self.strangers.add(judged)

    def _only_theirs(self, judged: JudgedCall, parent: JudgedCall) -> Iterator[Block]:
        """The blocks that the two calls share, and that no other conversation has."""
        own, reply = judged.prompt, {block.ident for block in parent.reply.blocks}
        for index, block in own.blocks_backwards():
            is_unique = index < own.newest_turn and 1 in (self._authors[block.key], self._authors[block.ident])
            if is_unique and (block.ident in reply or block.key in parent.prompt.keys):
                yield block

    def may_restore_history(self, recorded: JudgedCall, mended_parent: JudgedCall) -> bool:
        """A doubtful call only gets texts and versions of its own blocks, since a foreign id cannot be crossed out."""
        if recorded not in self.doubtful:
            return True
        if not recorded.continues:
            return False
        theirs, own = mended_parent.keyless_prompt, {block.ident for block in recorded.keyless_prompt.blocks}
        return all(block.kind == "text" or block.ident in own for block in theirs.blocks[theirs.history_start :])

    def with_foreign_words_crossed_out(
        self, versions: dict[JudgedCall, JudgedCall], tools: dict[JudgedCall, Pieces]
    ) -> dict[JudgedCall, JudgedCall]:
        """Replace with x's the words that a doubtful call was given but never sent itself.

        That is done in every call that has the text, so that prefixes still agree. `tools` are collected from later
        calls too, so doubt about one call extends to all that share its tools.
        """
        mixed = {id(tools[judged]) for judged in self.doubtful - self.strangers if judged in tools}
        foreign: defaultdict[str, set[str]] = defaultdict(set)
        words_in = cache(lambda line: frozenset(filter(None, _WORD.findall(line))))  # Texts differ in few lines.
        for recorded in self.doubtful | {judged for judged, own in tools.items() if id(own) in mixed}:
            own, mended = recorded.prompt, versions[recorded].prompt
            if taken := set(mended.keys if recorded in self.doubtful else mended.head()).difference(own.keys):
                own_lines = {line for block in own.blocks for text in _texts(block.value) for line in text.split("\n")}
                for text in (text for block in mended.blocks if block.key in taken for text in _texts(block.value)):
                    words = set[str]().union(*map(words_in, set(text.split("\n")) - own_lines))
                    for line in own_lines if words else ():
                        words -= words & words_in(line)
                    foreign[text] |= words
        if not any(foreign.values()):
            return versions

        def crossed_out(text: str) -> str:
            words = foreign.get(text)
            return _WORD.sub(lambda word: _filler(word[0]) if word[0] in words else word[0], text) if words else text

        @cache
        def neutral(piece: bytes) -> bytes:
            changed = _with_texts(value := loads(piece), crossed_out)
            return piece if changed == value else dumps(changed)

        def neutral_section(section: Pieces) -> Pieces:
            return {path: list(map(neutral, pieces)) for path, pieces in section.items()}

        replaced: dict[JudgedCall, JudgedCall] = {}
        for judged in versions.values():
            replaced[judged] = relinked(judged, replaced)
            if is_writable(judged.call) and not judged.call.request.damaged:
                replaced[judged] = with_pieces(replaced[judged], *map(neutral_section, own_pieces(judged.prompt)))
        return {recorded: replaced[judged] for recorded, judged in versions.items()}


def _filler(word: str) -> str:
    return ("0" if word.isdigit() else "x") * len(word)


def _texts(value: Json) -> Iterator[str]:
    if type(value) is str:
        yield value
    for inner in members(value):
        yield from _texts(inner)


def _with_texts(value: Json, change: Callable[[str], str]) -> Json:
    if type(value) is dict:
        return {key: _field_with_texts(key, inner, change) for key, inner in value.items()}
    if type(value) is list:
        return [_with_texts(inner, change) for inner in value]
    return change(value) if type(value) is str else value


def _field_with_texts(key: str, value: Json, change: Callable[[str], str]) -> Json:
    if type(value) is not str or key not in ("type", "role", "name"):
        return _with_texts(value, change)
    # Two tools must not end up with one name.
    return f"tool_{xxh32_hexdigest(dumps(value))}" if key == "name" and change(value) != value else value
