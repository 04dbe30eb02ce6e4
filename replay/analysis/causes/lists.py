"""Causes in which blocks came, went or moved."""

from collections import Counter
from collections.abc import Iterator

from replay.analysis.causes.places import cause_at, moving_text_advice, noun_for, variant_of
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.leaves import readable
from replay.analysis.pair import Pair
from replay.diagnosis.results import Cause, Excerpt
from replay.wording import brief, counted, listed, with_article

_MAX_RUNS = 60


def list_causes(pair: Pair, changes: list[Change]) -> list[Cause]:
    return [*_tool_list_causes(pair, changes), *_thinking_causes(pair, changes), *_block_list_causes(pair, changes)]


def _tool_list_causes(pair: Pair, changes: list[Change]) -> Iterator[Cause]:
    tools = [change for change in changes if change.block(pair.old, pair.new).kind == "tool"]
    added, removed, moved = (
        [brief(change.block(pair.old, pair.new).name) for change in tools if change.op == op]
        for op in ("added", "removed", "moved")
    )
    if added or removed:
        first = next(change for change in tools if change.op in ("added", "removed"))
        groups = [(names, verb) for names, verb in ((added, "added"), (removed, "removed")) if names]
        told = [
            f"tool {names[0]} was {verb}" if len(names) == 1 else f"{len(names)} tools were {verb}"
            for names, verb in groups
        ]
        if not pair.new.tools_end:
            fix = "send the same tools with this call too, and say in a message that it must not use them"
        elif len(added) > 3 * len(removed):
            fix = f"bind {listed(added, 2)} from the first turn; wait for tool servers to connect before it"
        else:
            fix = f"keep {listed(removed + added, 2)} bound on every turn, and say in a message which tools may be used"
        cause = cause_at(pair, first, "tools-changed", ", and ".join(told), fix)
        cause.excerpt, cause.place = Excerpt("", listed(removed, 6), listed(added, 6), ""), "tools"
        cause.variant = variant_of(sorted(added + removed))
        yield cause
    if moved:
        old, new = ([block.name for block in each.blocks[: each.tools_end]] for each in (pair.old, pair.new))
        old, new = [name for name in old if name in new], [name for name in new if name in old]
        same = next((i for i, (before, after) in enumerate(zip(old, new, strict=False)) if before != after), 0)
        at = next((i for i, block in enumerate(pair.new.blocks) if new and block.name == new[same]), pair.common)
        cause = cause_at(
            pair,
            Change("moved", at, at),
            "tools-reordered",
            "the same tools were sent in another order",
            "sort the tools by name before binding them; a set or a tool server does not keep their order",
            Excerpt("…, " if same else "", brief(", ".join(old[same:]), 140), brief(", ".join(new[same:]), 140), ""),
        )
        cause.place = "tools"
        yield cause


def _thinking_causes(pair: Pair, changes: list[Change]) -> Iterator[Cause]:
    dropped = [
        change for change in changes if change.op == "removed" and pair.old.blocks[change.old].kind == "thinking"
    ]
    dropped = [change for change in dropped if not _turn_left(pair, change)]
    if dropped:
        yield cause_at(
            pair,
            dropped[0],
            "thinking-dropped",
            f"{counted(len(dropped), 'reasoning block')} left the history",
            "send assistant turns back exactly as they came, with their reasoning blocks and signatures",
        )


def _turn_left(pair: Pair, change: Change) -> bool:
    """Whether the words or calls that this reasoning led to are gone as well."""
    following = next(
        (block for block in pair.old.blocks[change.old : change.old + 8] if block.kind != "thinking"), None
    )
    if following is None or following.role != "assistant" or following.key in pair.new_keys:
        return False
    return all(block.ident != following.ident for block in pair.new.blocks[change.new : change.new + 8])


def _block_list_causes(pair: Pair, changes: list[Change]) -> Iterator[Cause]:
    """Blocks of the system prompt or the history that came, went or moved."""
    runs: list[list[Change]] = []
    for change in changes:
        block = change.block(pair.old, pair.new)
        if change.op == "edited" or block.kind == "tool":
            continue
        if change.op == "removed" and block.kind == "thinking" and not _turn_left(pair, change):
            continue
        last = runs[-1][-1] if runs else None
        if last and last.op == change.op and (change.op == "moved" or _adjacent(pair, last, change)):
            runs[-1].append(change)
        else:
            runs.append([change])
    for run in runs[:_MAX_RUNS]:
        first = run[0]
        text = brief(readable(first.block(pair.old, pair.new).value), 140)
        excerpt = (
            None if first.op == "moved" else Excerpt("", *((text, "") if first.op == "removed" else ("", text)), "")
        )
        in_head = first.old < pair.old.history_start if first.op == "removed" else first.new < pair.new.history_start
        yield cause_at(
            pair, first, *(_system_list_words(pair, run) if in_head else _history_list_words(pair, run)), excerpt
        )


def _adjacent(pair: Pair, last: Change, change: Change) -> bool:
    if change.op == "removed":
        return last.new == change.new and pair.old.section(last.old) == pair.old.section(change.old)
    return last.old == change.old and pair.new.section(last.new) == pair.new.section(change.new)


def _system_list_words(pair: Pair, run: list[Change]) -> tuple[str, str, str]:
    if run[0].op == "moved":
        return "system-changed", "the system prompt's blocks are in another order", "build them in a fixed order"
    verb = "added to" if run[0].op == "added" else "removed from"
    summary = f"{'a block was' if len(run) == 1 else f'{len(run)} blocks were'} {verb} the system prompt"
    fix = "keep the system prompt fixed, and append what changes as a new message"
    if run[0].op == "removed" and pair.child.held_from and not pair.new.dialect.inherits_head:
        fix = "send it with every request: the server keeps the history, but not the instructions"
    return "system-changed", summary, fix


def _history_list_words(pair: Pair, run: list[Change]) -> tuple[str, str, str]:
    first, old = run[0], pair.old
    block = first.block(old, pair.new)
    if first.op == "moved":
        fix = "keep earlier messages where they were; sort parallel results once, when they first enter the history"
        return "history-reordered", f"{with_article(noun_for(block))} moved within the history", fix
    if first.op == "added":
        fix = "add new context to the newest turn, and leave it there"
        return "history-edited", f"{with_article(noun_for(block))} was inserted into the history", fix
    if block.key in pair.new.keys[pair.new_turn :] and len(run) <= 2:
        fix = f"leave it in the message where it was first sent, or put it {moving_text_advice(pair)}"
        return "history-edited", "a block rides on the newest message, and left the one before", fix
    parts = Counter(old.part_of(change.old) for change in run)
    if whole := sum(count == len(old.parts[part].keys) for part, count in parts.items()):
        summary = f"{counted(whole, 'message')} {'was' if whole == 1 else 'were'} dropped from the history"
        fix = "keep the history, or trim it rarely and in large steps"
        if whole == 1 and run[-1].old == len(old.keys) - 1:
            fix = "leave a note for one turn in the history once it has been sent"
        return "history-dropped", summary, fix
    return (
        "history-edited",
        f"{with_article(noun_for(block))} was cut from an earlier message",
        "send old messages back unchanged",
    )
