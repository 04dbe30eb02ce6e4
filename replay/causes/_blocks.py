"""What the causes that lie in a prompt's blocks have in common."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh32_intdigest

from replay.analysis.cause import DetectedCause, Facts, Quoting, Words
from replay.analysis.detection import Step
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.readable import readable
from replay.analysis.diffing.texts import Detail, Difference, Excerpt
from replay.analysis.diffing.volatile import steady
from replay.analysis.edits import Edit
from replay.analysis.pair import Pair
from replay.analysis.stages import LinkedCall
from replay.causes._values import volatile_kind
from replay.model.blocks import Block, Kind
from replay.model.jsontext import dumps
from replay.model.location import JsonPath, Location, step_text
from replay.model.prompt import Prompt
from replay.model.settings import Section
from replay.wording import brief

ANYWHERE = {"system_changed": "system", "tools_changed": "tools", "messages_changed": "messages", "input_changed": ""}
"""Providers' reasons for a cause that can lie in any part of the prompt."""
IN_HISTORY = ("messages_changed", "input_changed")
EXCERPT_LENGTH = 140

_OPENING = 80  # Characters that stand for a text. A user's own details tend to come later.

_NOUNS = {"call": "tool call", "result": "tool result", "media": "attachment", "thinking": "reasoning block"}
_DETAILS: dict[Detail, str] = {
    "json-keys": "the JSON inside this string has its keys in another order",
    "json-spacing": "the JSON inside this string is equal, but spaced or escaped differently",
    "line-ends": "only line ends differ",
    "whitespace": "only whitespace differs",
    "unicode-form": "only the Unicode form differs",
    "invisible-characters": "only invisible characters differ",
    "lines-shuffled": "the same lines are in another order",
    "items-shuffled": "the same items are in another order",
    "appended": "text was appended",
    "inserted": "text was inserted",
    "removed": "text was removed",
    "shortened": "it was cut from {:,} to {:,} characters",
    "field-added": "a field was added",
    "field-removed": "a field was removed",
    "role": "its role changed",
}


class Subject(Struct, frozen=True):
    """A block, as a sentence names it."""

    kind: Kind
    role: str
    name: str
    in_system: bool = False

    @classmethod
    def of(cls, block: Block, section: Section = "messages") -> "Subject":
        return cls(block.kind, block.role, block.name, section == "system")

    def noun(self, quote: Quoting) -> str:
        role = quote.label(self.role) or "content"
        return _NOUNS.get(self.kind) or f"{role} {'text' if self.kind == 'text' else 'block'}"

    def phrase(self, quote: Quoting) -> str:
        if self.kind == "tool":
            return f"tool {brief(quote.name(self.name))}"
        return "the system prompt" if self.in_system else f"an earlier {self.noun(quote)}"


class BlockEdited(Facts, frozen=True):
    """A difference that is neither a volatile value nor the order of keys. Which cause it is depends on its section."""

    subject: Subject
    difference: Difference
    earlier_role: str

    @property
    def may_be_meant(self) -> bool:
        return self.difference.nature == "edit" and (self.subject.kind == "tool" or self.subject.in_system)

    def usual_fix(self, quote: Quoting) -> str:
        raise NotImplementedError

    def words(self, quote: Quoting) -> Words:
        excerpt = None
        if self.difference.detail == "role":
            before, after = (brief(quote.label(role)) for role in (self.earlier_role, self.subject.role))
            fix, excerpt = f"send it with the role {before} on every turn", Excerpt("", before, after, "")
        elif self.difference.nature == "shuffled":
            fix = "sort these items before they go into the prompt"
        elif self.difference.nature == "spelling":
            fix = "send the very same characters: normalise the text once, before it is first sent, or never"
        else:
            fix = self.usual_fix(quote)
        return Words(f"{self.subject.phrase(quote)} changed{detail_of(self.difference)}", fix, excerpt)

    @classmethod
    def all_in(cls, step: Step, section: Section) -> Iterator[DetectedCause]:
        for edit in step.changes.edits:
            difference, own = edit.difference, "tools" if edit.block.kind == "tool" else edit.section
            if own == section and difference.nature != "key-order" and not volatile_kind(step, edit):
                facts = cls(Subject.of(edit.block, section), difference, step.pair.old.blocks[edit.change.old].role)
                cause = edit_cause(step, edit, facts)
                if section != "messages":
                    variant = variant_of(difference.anchor, "".join(map(step_text, edit.inside)), difference.line)
                    cause = replace(cause, variant=variant, program=program_of(step.pair))
                yield cause


def detail_of(difference: Difference) -> str:
    return f": {_DETAILS[difference.detail].format(*difference.lengths)}" if difference.detail else ""


def change_cause(step: Step, change: Change, facts: Facts) -> DetectedCause:
    old, new = step.pair.old, step.pair.new
    location, position = Location(change.path(old, new)), old.position(change.strikes_at)
    return DetectedCause(facts, location, position, group=_group_of(step.pair, change))


def edit_cause(step: Step, edit: Edit, facts: Facts) -> DetectedCause:
    difference = edit.difference
    return DetectedCause(
        facts,
        Location(edit.path, difference.offset, difference.line),
        step.pair.old.position(edit.change.old, difference.offset or 0),
        excerpt=difference.excerpt,
        group=_group_of(step.pair, edit.change),
    )


def _group_of(pair: Pair, change: Change) -> tuple[str, ...]:
    """A name for its place that stays the same while a conversation grows and its indexes shift."""
    block = change.block(pair.old, pair.new)
    if block.kind == "tool":
        return "tool", block.name
    if change.op == "edited" and change.new < pair.new.history_start:
        return "system", _heading(pair.old.blocks[change.old], block)
    return block.role, block.kind


def run_cause(step: Step, run: list[Change], facts: Facts) -> DetectedCause:
    """For blocks that came, went or moved together. The first is quoted.

    Which block is first is chance, as in a sliding window, so only what happened to them groups it.
    """
    first, excerpt = run[0], None
    if first.op != "moved":
        text = opening_of(first.block(step.pair.old, step.pair.new))
        excerpt = Excerpt("", text, "", "") if first.op == "removed" else Excerpt("", "", text, "")
    return replace(change_cause(step, first, facts), excerpt=excerpt, group=(type(facts).__name__,))


def runs_in(step: Step, *, head: bool) -> Iterator[list[Change]]:
    old, new = step.pair.old, step.pair.new
    for run in step.changes.runs:
        if (run[0].old < old.history_start if run[0].op == "removed" else run[0].new < new.history_start) == head:
            yield run


def opening_of(block: Block) -> str:
    return brief(readable(block.value), EXCERPT_LENGTH)


def safe_place(has_markers: bool) -> str:
    """Where text can vary without spoiling the cache."""
    return "after the last cache marker" if has_markers else "to the end of the newest message"


def marked_path(linked: LinkedCall, end: int) -> JsonPath:
    """The block that a marker stands on if it covers `end` blocks."""
    prompt = linked.prompt
    return prompt.path(min(max(end, 1), len(prompt.keys)) - 1) if prompt.keys else ()


def variant_of(*what: object) -> int:
    return xxh32_intdigest(dumps(what)) or 1


def program_of(pair: Pair) -> tuple[int, ...]:
    """A program is known by how it opens, which outlasts a release, and by its longest line, which users share."""
    still_there = set(_system_lines(pair.new))
    kept = [line for line in _system_lines(pair.old) if line in still_there]
    first, longest = (
        steady(line[: _OPENING * 2])[:_OPENING] for line in (next(iter(kept), ""), max(kept, key=len, default=""))
    )
    tool = pair.old.blocks[0].name if pair.old.tools_end else ""
    return tuple(variant_of(*traits) for traits in ((tool, first), (longest,)) if any(traits))


def _system_lines(prompt: Prompt) -> list[str]:
    texts = (block.value for block in prompt.blocks[prompt.tools_end : prompt.history_start])
    return [line for text in texts if type(text) is str for line in text.split("\n") if line]


def _heading(old: Block, new: Block) -> str:
    """Tells the blocks of a system prompt apart, wherever each stands: by their first two words, if those stay."""
    before, after = _first_words(old), _first_words(new)
    return f"{variant_of(before if before == after else []):x}"


def _first_words(block: Block) -> list[str]:
    text = block.value if type(block.value) is str else ""
    return steady(text[:_OPENING].lstrip().partition("\n")[0]).split()[:2]
