"""Causes that no diff of two requests shows: time, and what the server does."""

from collections.abc import Iterator

from replay.analysis.cache_model import Entry, last_use, lifetime, longest_lifetime
from replay.analysis.causes.places import position
from replay.analysis.diffing.leaves import leaves
from replay.analysis.pair import Pair
from replay.diagnosis.results import Cause
from replay.model.blocks import Block
from replay.model.jsontext import as_dict, as_list, as_text
from replay.wording import brief, duration

_SAME_MOMENT_S = 1.0


def expiry(pair: Pair, entry: Entry) -> Iterator[Cause]:
    owner, started = entry.owner, pair.child.call.started
    ttl = lifetime(owner, entry.end)
    if ttl is None or started is None or started - (owner.call.started or started) <= ttl:
        return
    idle = started - (last_use(owner, entry.end) or started)
    if idle <= ttl:
        return
    longest = longest_lifetime(owner, entry.end)
    certain = longest is not None and idle > longest
    if not owner.breakpoints:
        fix = "keep pauses short, or ask for longer retention if the provider offers it"
        if ttl == 300 and owner.rules.ttl_documented:
            fix = 'set prompt_cache_retention to "24h"'
    elif owner.rules.implicit_breakpoints:
        fix = 'set prompt_cache_options.ttl to "12h" if such pauses are common'
    elif idle <= 3600:
        fix = 'set "ttl": "1h" on the markers; `replay whatif --ttl 1h` shows whether that pays'
    else:
        fix = "no lifetime covers this pause; compact before long waits, so that less is written again"
    lasts = "lasts" if longest == ttl else "usually lasts"
    summary = f"the cache sat idle for {duration(idle)}, and it {lasts} {duration(ttl)}"
    if (waited := (pair.child.call.outcome.waited_ms or 0) / 1000) and idle - waited <= ttl:
        summary += f"; it expired during a wait of {duration(waited)} for the rate limiter"
        fix = "raise the limiter's rate, or let conversations under way go ahead of new ones"
    yield Cause("expired", "", summary, fix, evidence="confirmed" if certain else "suspected")


def concurrency(pair: Pair, entry: Entry) -> Iterator[Cause]:
    writer, gap = pair.parent, pair.gap
    wrote = (writer.usage.read or 0) < entry.tokens * 0.9 if writer.usage else writer.report.verdict != "hit"
    if gap is None or not wrote:
        return
    # A log with no timing can only hint, and one that gives every call the same time not even that.
    if (overlaps := pair.overlaps) or (overlaps is None and 0 < gap < _SAME_MOMENT_S):
        yield Cause(
            "concurrent",
            "",
            f"it started {duration(gap)} after the call that writes this prefix, before that reply began",
            "send one request first, and start the others once its reply begins",
            evidence="confirmed" if overlaps else "suspected",
        )


def server_edits(pair: Pair, entry: Entry) -> Iterator[Cause]:
    parent, child = pair.parent, pair.child
    history = position(pair.old, pair.old.history_start)
    if child.reply.server_edit:
        summary = f"the provider edited the context itself ({brief(child.reply.server_edit)})"
        fix = "raise the trigger in context_management, and set clear_at_least so that it clears rarely and much"
        yield Cause("server-edit", "", summary, fix, position=history)
    elif pair.intact and parent.usage and child.usage and not parent.reply.summed:
        shrank = child.usage.input < parent.usage.input
        if shrank and child.call.request.outline().get("truncation") == "auto":
            fix = 'set truncation to "disabled", and compact the history yourself in large steps'
            yield Cause(
                "server-edit", "", "the provider dropped the oldest items to fit the context", fix, position=history
            )
    if (first := _stripped_thinking(pair, entry.end)) is not None:
        responses = child.call.dialect.name == "responses"
        yield Cause(
            "thinking-dropped",
            pair.old.path(first),
            "the server drops earlier reasoning"
            + (" that it cannot verify" if child.reply.dropped_thinking else " once a new user message arrives"),
            'set reasoning.context to "all_turns"'
            if responses
            else "use a model that keeps reasoning across turns, and add no text to a turn of tool results",
            evidence="confirmed" if child.reply.dropped_thinking or child.rules.cache == "breakpoint" else "suspected",
            position=position(pair.old, first),
            place="server",
        )


def _stripped_thinking(pair: Pair, end: int) -> int | None:
    """The first reasoning block that the server rendered for the parent, and no longer does."""
    child = pair.child
    keeps = child.rules.keeps_thinking if child.reply.keeps_thinking is None else child.reply.keeps_thinking
    edits = map(as_dict, as_list(child.call.request.get("context_management.edits")))
    keeps = keeps or any(as_text(edit.get("type")).startswith("clear_thinking") and "keep" in edit for edit in edits)
    new_user_turn = any(_is_user_text(block) for _, block in pair.new.blocks_from(pair.new_turn))
    if not child.reply.dropped_thinking and (keeps or not new_user_turn):
        return None
    first = None
    for index, block in pair.old.blocks_backwards():
        if _is_user_text(block) and not child.reply.dropped_thinking:
            break
        if block.kind == "thinking" and index < end and block.key in pair.new_keys:
            first = index
    return first


def _is_user_text(block: Block) -> bool:
    return block.role == "user" and block.kind in ("text", "media")


def altered_reply(pair: Pair) -> Cause | None:
    """The first block of the parent's reply that came back in another form."""
    said = [block for block in pair.reply if block.kind != "thinking" and not pair.is_opaque]
    sent = []
    for index, block in pair.new.blocks_from(pair.new_turn):
        if block.role != "assistant":
            break
        if block.kind != "thinking":
            sent.append((index, block))
    for original, (index, block) in zip(said, sent, strict=False):
        if original.key == block.key or original.kind != block.kind:
            continue
        for leaf in leaves(original.value, block.value):
            difference = leaf.differences()[0]
            if difference.nature != "unseen":
                detail = f": {difference.detail}" if difference.detail and difference.nature != "volatile" else ""
                return Cause(
                    "reply-altered",
                    pair.new.path(index, leaf.path),
                    f"the model's reply went back changed{detail}",
                    "send the reply back as it came, and keep tool arguments as the string that the model wrote",
                    difference.offset,
                    difference.line,
                    difference.excerpt,
                    position=1.0,
                )
    return None
