"""What a turn is about, in a few words, and whether a text occurs in it."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from replay.analysis.diffing.readable import has_blob
from replay.analysis.stages import JudgedCall
from replay.model.blocks import Block
from replay.model.jsontext import Json, as_text, dig, parse_or_none
from replay.model.said import Said, is_typed

_LENGTH = 160
_BEFORE_MATCH = 12
_NOT_CONTENT = frozenset({"type", "id", "tool_use_id", "tool_call_id", "call_id", "signature", "encrypted_content"})
_ARGUMENTS = ("input", "function.arguments", "arguments", "args", "functionCall.args", "toolUse.input")


def newest_turn(judged: JudgedCall) -> list[Said]:
    """What follows the assistant's last words, and the reply."""
    blocks = [block for _, block in judged.prompt.blocks_from(judged.prompt.newest_turn)]
    return [*map(_said, blocks), *map(_said, judged.reply.blocks)]


def news(judged: JudgedCall) -> list[Said]:
    """All that the session had not sent by its parent's turn, and the reply. Later blocks come first."""
    parent, blocks, known_lines = judged.parent, judged.prompt.blocks, set[str]()
    if parent and parent.call.session == judged.call.session:
        earlier, own = (
            [*parent.prompt.blocks[judged.common :], *parent.reply.blocks],
            set(judged.prompt.keys[judged.common :]),
        )
        known = {block.key for block in earlier}
        blocks = [block for block in blocks[judged.common :] if block.key not in known]
        # Of an edited text, such as a system prompt with a clock, only the changed lines are new.
        known_lines = {line for block in earlier if block.key not in own for line in as_text(block.value).split("\n")}
    said = [_said(block) for block in reversed(blocks)]
    return [*(_without(known_lines, each) for each in said), *map(_said, judged.reply.blocks)]


def _without(lines: set[str], said: Said) -> Said:
    if not lines or type(said.value) is not str:
        return said
    return said._replace(value="\n".join(line for line in said.value.split("\n") if line not in lines))


def users_words(turn: Iterable[Said]) -> str:
    """A text in tags is often the agent's own, so it counts only where the turn sends nothing else."""
    sent = list(takewhile(lambda said: said.by != "assistant", turn))
    texts = [as_text(said.value) for said in sent if said.by == "user"]
    if typed := list(filter(is_typed, texts)):
        return _on_one_line(typed[-1])
    return _on_one_line(re.sub(r"<[^<>]*>", " ", texts[-1][: 2 * _LENGTH])) if len(texts) == len(sent) > 0 else ""


def gist(turn: list[Said]) -> str:
    """The user's words in quotes, or else the tools that the reply calls, or else its own words."""
    if words := users_words(turn):
        return f"“{words}”"
    if calls := [said for said in turn if said.tool]:
        value = calls[0].value
        argument = next(_texts((type(value) is str and parse_or_none(value)) or value), "")
        return _on_one_line(f"{', '.join(dict.fromkeys(said.tool for said in calls))} {argument[:_LENGTH]}")
    return _on_one_line(next(filter(None, (as_text(said.value) for said in turn if said.by == "assistant")), ""))


def match(turn: Iterable[Said], query: re.Pattern[str]) -> str | None:
    """The text around the first match."""
    for said in turn:
        for text in (said.tool, *_texts(said.value)):
            if found := query.search(text):
                start = max(found.start() - _BEFORE_MATCH, 0)
                return "…" * bool(start) + _on_one_line(text[start : start + _LENGTH])
    return None


def _said(block: Block) -> Said:
    if block.kind == "call":
        arguments = next((found for path in _ARGUMENTS if (found := dig(block.value, path)) is not None), None)
        return Said("assistant", arguments, block.name)
    if block.kind not in ("text", "thinking") or block.role in ("system", "developer", "tool"):
        return Said("other", block.value)
    return Said("user" if block.role == "user" else "assistant", block.value)


def _texts(value: Json) -> Iterator[str]:
    pending = [value]
    while pending:
        if type(each := pending.pop()) is dict:
            pending += reversed([member for key, member in each.items() if key not in _NOT_CONTENT])
        elif type(each) is list:
            pending += reversed(each)
        elif type(each) is str and not has_blob(each):
            yield each


def _on_one_line(text: str) -> str:
    return " ".join(text[:_LENGTH].split())
