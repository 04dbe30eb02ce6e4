"""Keeps one conversation's text out of another's requests, since a rewrite copies from each call's parent."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache

from replay.analysis.node import Node
from replay.dialects.jsontext import Json, dumps, loads
from replay.rerun.fixes.drafts import Pieces, relinked
from replay.rerun.fixes.prompts import own_pieces, with_pieces

_WORD = re.compile(r"[^\W_]+")
_STRUCTURE = ("type", "name", "role")


def possible_strangers(nodes: Sequence[Node]) -> set[Node]:
    """The calls of which nothing proves that their parent is of the same conversation."""
    authors = Counter[int]()
    for node in nodes:
        prompt = node.prompt
        for block in (*(block for _, block in prompt.blocks_from(prompt.newest_turn)), *node.reply.blocks):
            # Saying it again within one conversation does not count.
            authors[block.ident] += block.ident not in authors or block.key not in prompt.keys[: prompt.newest_turn]

    def is_proven(node: Node, parent: Node) -> bool:
        """Whoever holds a text that only one call ever brought descends from that call."""
        own, theirs = node.prompt, parent.prompt
        reply = {block.ident for block in parent.reply.blocks}
        earlier = (block for index, block in own.blocks_backwards() if index < own.newest_turn)
        return any(authors[b.ident] == 1 and (b.ident in reply or b.key in theirs.keys) for b in earlier)

    return {node for node in nodes if node.parent and not node.held_from and not is_proven(node, node.parent)}


def with_neutral_heads(versions: dict[Node, Node], strangers: Collection[Node]) -> dict[Node, Node]:
    """Conversations may share one version of a head, but a word that one of them never sent is crossed out in all."""
    foreign: defaultdict[str, set[str]] = defaultdict(set)
    words_in = cache(lambda text: frozenset(_WORD.findall(text)))
    for recorded in strangers:
        own, mended = recorded.prompt, versions[recorded].prompt
        if taken := set(mended.head()).difference(own.head()):
            sent = (text for block in own.blocks[: own.history_start] for text in _texts(block.value))
            own_words = set[str]().union(*map(words_in, sent))
            for block in mended.blocks[: mended.history_start]:
                for text in _texts(block.value) if block.key in taken else ():
                    foreign[text] |= words_in(text) - own_words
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

    replaced: dict[Node, Node] = {}
    for node in versions.values():
        tools, system, history = own_pieces(node.prompt)
        replaced[node] = relinked(node, replaced)
        if not node.call.request.damaged:
            replaced[node] = with_pieces(replaced[node], neutral_section(tools), neutral_section(system), history)
    return {recorded: replaced[node] for recorded, node in versions.items()}


def _filler(word: str) -> str:
    return ("0" if word.isdigit() else "x") * len(word)


def _texts(value: Json) -> Iterator[str]:
    if type(value) is str:
        yield value
    for inner in value.values() if type(value) is dict else value if type(value) is list else ():
        yield from _texts(inner)


def _with_texts(value: Json, change: Callable[[str], str]) -> Json:
    if type(value) is dict:
        is_structure = {key for key in _STRUCTURE if type(value.get(key)) is str}
        return {key: inner if key in is_structure else _with_texts(inner, change) for key, inner in value.items()}
    if type(value) is list:
        return [_with_texts(inner, change) for inner in value]
    return change(value) if type(value) is str else value
