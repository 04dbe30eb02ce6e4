"""What is left to name when no rule accounts for a miss."""

from collections.abc import Callable, Iterable, Iterator

from replay.analysis.causes.blind_spots import NO_TIMES, SORTED_BY_LOGGER, holds_less_than_was_sent, is_sorted
from replay.analysis.causes.identity import has_other_keys
from replay.analysis.causes.places import position
from replay.analysis.diffing.texts import CUT_BY_LOGGER, text_differences
from replay.analysis.pair import Pair
from replay.diagnosis.results import Cause
from replay.model.blocks import Block
from replay.model.jsontext import as_list, as_text, dig
from replay.wording import duration


def suspects(pair: Pair, end: int) -> Iterator[Cause]:
    """Changes that the rules call harmless, or whose effect no provider documents."""
    yield from _billing_header(pair)
    yield from _citations(pair, end)
    if pair.child.rules.cache == "breakpoint" and pair.old.history_start < end:
        after = _first_of_its_kind(pair, pair.new.blocks_from(pair.new_turn), _is_image)
        if after is not None:
            yield Cause(
                "setting-changed",
                pair.new.path(after),
                "the first image entered the conversation, which makes the provider render the messages anew",
                "expect this once per conversation; send a first image early, while the history is short",
                evidence="suspected",
                position=position(pair.old, pair.old.history_start),
                place="images",
            )


def reshaped_block(pair: Pair, end: int) -> Cause | None:
    """A block that the parent sent in another form, such as a string for a list of one text."""
    old, new = pair.old, pair.new
    for index in range(0 if pair.is_opaque else min(end, pair.common)):
        before, after = old.blocks[index], new.blocks[index]
        if before is not after and (before.path, before.wrapped_text) != (after.path, after.wrapped_text):
            if old.part_of(index) == new.part_of(index) and before.text_path and after.text_path:
                continue  # Only its neighbours moved, as around a Converse cache point.
            return Cause(
                "history-edited" if index >= new.history_start else "system-changed",
                new.path(index),
                "the same text was sent in another form, which the provider should ignore but a gateway may not",
                "send each message in the same form on every turn: always a string, or always a list of blocks",
                evidence="suspected",
                position=position(old, index),
                place="form",
            )
    return None


def unexplained(pair: Pair, notes: list[str], *, ever_read: bool) -> Cause:
    child = pair.child
    if holds_less_than_was_sent(pair):
        notes.append(CUT_BY_LOGGER)
    if pair.new.tools_end and is_sorted(pair.new):
        notes.append(SORTED_BY_LOGGER)
    if pair.gap is None:
        notes.append(NO_TIMES)
    summary = "the provider missed, although nothing that we can see changed"
    if child.breakpoints and child.usage and not child.usage.read and not child.usage.write:
        summary = "the request has markers, but the provider neither read nor wrote anything"
        fix = "check that your gateway passes the markers on, and that this model supports caching"
    elif pair.other_keys or (child.breakpoints and has_other_keys(pair)):
        fix = "set one REPLAY_KEY on every host, so that the next such miss can be explained"
    elif CUT_BY_LOGGER in notes or (SORTED_BY_LOGGER in notes and child.breakpoints):
        fix = "record the requests as they are sent, with replay.capture() or `replay run`"
    elif child.breakpoints:
        fix = "look for a gateway that rewrites requests or switches accounts; else ask the provider"
    elif not ever_read and child.report.turn > 2:
        fix = "check that this endpoint caches prompts of this size at all: nothing in the session has been read so far"
    elif child.rules.ttl_documented and not child.call.request.get("prompt_cache_key"):
        fix = "set a stable prompt_cache_key, so that requests with this prefix reach the same machine"
    else:
        idle = f", here after {duration(pair.gap)} idle" if pair.gap and pair.gap > 120 else ""
        fix = f"change nothing in the prompt: automatic caches evict and reroute without notice{idle}"
    return Cause("unexplained", "", summary, fix, evidence="suspected")


def _billing_header(pair: Pair) -> Iterator[Cause]:
    old, new = pair.old.unhashed, pair.new.unhashed
    if old and new and old.key != new.key and not pair.is_opaque and pair.child.host != "api.anthropic.com":
        difference = text_differences(as_text(old.value), as_text(new.value))[0]
        yield Cause(
            "volatile-value",
            "system[0].text",
            "Claude Code's billing header changes, and only api.anthropic.com removes it from the prompt",
            "set CLAUDE_CODE_ATTRIBUTION_HEADER=0",
            difference.offset,
            difference.line,
            difference.excerpt,
            # A gateway may pass it on to Anthropic; a server with an automatic cache is not Anthropic.
            evidence="suspected" if pair.child.breakpoints else "confirmed",
            position=position(pair.old, pair.old.tools_end),
            place="billing header",
        )


def _citations(pair: Pair, end: int) -> Iterator[Cause]:
    """The switch sits on a document, but the provider writes it into the system prompt."""
    if pair.child.rules.cache != "breakpoint" or end <= pair.old.tools_end:
        return
    if (index := _first_of_its_kind(pair, pair.fresh_blocks(), _cites)) is not None:
        yield Cause(
            "setting-changed",
            pair.new.path(index),
            "citations were switched on, which changes the system prompt that the provider renders",
            "enable citations on a document of the first turn, or in a conversation of its own",
            position=position(pair.old, pair.old.tools_end),
            place="citations",
        )


def _first_of_its_kind(
    pair: Pair, come: Iterable[tuple[int, Block]], is_of_kind: Callable[[Block], bool]
) -> int | None:
    """Where such a block enters a conversation that had none."""
    index = next((i for i, block in come if is_of_kind(block)), None)
    return None if index is None or any(map(is_of_kind, pair.old.blocks)) else index


def _is_image(block: Block) -> bool:
    if block.kind == "result":  # A screenshot, as Anthropic or Converse nests it.
        content = as_list(dig(block.value, "content") or dig(block.value, "toolResult.content"))
        return any(dig(item, "type") == "image" or dig(item, "image") for item in content)
    return block.kind == "media" and "image" in block.name


def _cites(block: Block) -> bool:
    return block.kind == "media" and bool(
        dig(block.value, "citations.enabled") or dig(block.value, "document.citations.enabled")
    )
