"""Cuts a masked comparison down to the little text that shows each cause."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from replay.analysis.diffing.texts import Stretch, stretches
from replay.causes.tools_changed import TOOLS_CHANGED
from replay.diagnosis.comparison import Hunk, on_one_path
from replay.diagnosis.results import Cause
from replay.model import placeholders
from replay.regex import compiled
from replay.wording import brief, counted

_CONTEXT = 80
_CHANGED = 240
_LONGEST_PLACEHOLDER = 64
_TEXTS_PER_FINDING = 3
_HUNKS_WITHOUT_TEXT = 8
_MAX_LABEL = 300
_MAX_TOOL_NAMES = 100


def shows(hunk: Hunk, cause: Cause) -> bool:
    return bool(cause.path) and hunk.op != "new" and on_one_path(hunk.path, cause.path)


def trimmed(hunks: Sequence[Hunk], causes: Sequence[Cause], hide: Callable[[str], str]) -> list[Hunk]:
    """Text stays only around the causes. Other hunks keep their size and hash, and past a few only their number."""
    kept, hunks = _tool_names(hunks, causes)
    texts: Counter[tuple[str, str]] = Counter()
    bare = left_out = 0
    for hunk in hunks:
        own = [cause for cause in causes if shows(hunk, cause) and texts[cause.code, cause.place] < _TEXTS_PER_FINDING]
        if own:
            parts = _with_text(hunk, [cause.offset or 0 for cause in own])
            texts.update({(cause.code, cause.place): len(parts) for cause in own})
            kept += parts
        elif (bare := bare + 1) <= _HUNKS_WITHOUT_TEXT:
            kept.append(replace(hunk, before=hide(hunk.before), after=hide(hunk.after)))
        else:
            left_out += 1
    kept = [replace(hunk, path=brief(hunk.path, _MAX_LABEL), title=brief(hunk.title, _MAX_LABEL)) for hunk in kept]
    return _noting_left_out(kept, left_out, "more hunk")


def _tool_names(hunks: Sequence[Hunk], causes: Sequence[Cause]) -> tuple[list[Hunk], list[Hunk]]:
    """The tools that went and came, as two lists of names, and the other hunks. A definition says little here."""
    lists, others = list[Hunk](), list(hunks)
    for op in ("removed", "added") if any(cause.code == TOOLS_CHANGED.code for cause in causes) else ():
        if tools := [
            hunk for hunk in others if hunk.op == op and hunk.title.startswith("tool ") and "tools" in hunk.path.lower()
        ]:
            names = "\n".join(hunk.title.removeprefix("tool ") for hunk in tools[:_MAX_TOOL_NAMES])
            before, after = (names, "") if op == "removed" else ("", names)
            lists.append(Hunk(op, tools[0].path.rpartition("[")[0], counted(len(tools), "tool"), before, after))
            others = [hunk for hunk in others if all(hunk is not tool for tool in tools)]
    return lists, others


def _noting_left_out(hunks: list[Hunk], left_out: int, what: str) -> list[Hunk]:
    if not left_out:
        return hunks
    return [*hunks[:-1], replace(hunks[-1], title=f"{hunks[-1].title} ({counted(left_out, what)} left out)")]


def notes_on_masked_changes(hunks: Sequence[Hunk], causes: Sequence[Cause]) -> list[str]:
    notes = (
        f"the change at {cause.path} is inside a masked value ({kind}); its hash shows that it differs"
        for cause in causes
        if (kind := next(filter(None, (_masked_kind(hunk) for hunk in hunks if shows(hunk, cause))), None))
    )
    return list(dict.fromkeys(notes))


def _masked_kind(hunk: Hunk) -> str | None:
    """The kind of masked value that the first change lies in, if it lies in one."""
    if hunk.op != "edited" or "[redacted:" not in hunk.before or hunk.before == hunk.after:
        return None
    at = stretches(hunk.before, hunk.after)[0].start
    near = compiled(placeholders.REDACTED).finditer(
        hunk.before, max(at - _LONGEST_PLACEHOLDER, 0), at + _LONGEST_PLACEHOLDER
    )
    return next((found["kind"] for found in near if found.start() < at < found.end()), None)


def _with_text(hunk: Hunk, offsets: list[int]) -> list[Hunk]:
    """One hunk for each of up to two changed places, by preference those nearest to `offsets`."""
    before, after = hunk.before, hunk.after
    if hunk.op != "edited" or before == after:
        return [replace(hunk, before=_window(before, 0, len(before)), after=_window(after, 0, len(after)))]
    places = _joined(stretches(before, after))
    nearest = (min(places, key=lambda place: abs(place.new_start - offset)) for offset in offsets)
    shown = sorted(list(dict.fromkeys([*nearest, *places]))[:2], key=lambda place: place.start)
    parts = [
        replace(
            hunk,
            before=_window(before, place.start, place.end),
            after=_window(after, place.new_start, place.new_end),
            equal_blocks=hunk.equal_blocks if place is shown[0] else 0,
            first_line=hunk.first_line + after.count("\n", 0, _context_start(after, place.new_start)),
        )
        for place in shown
    ]
    return _noting_left_out(parts, len(places) - len(shown), "more place")


def _joined(places: list[Stretch]) -> list[Stretch]:
    """Places whose contexts would overlap are shown as one, while that stays short."""
    joined = places[:1]
    for place in places[1:]:
        last = joined[-1]
        if (
            place.start - last.end <= 2 * _CONTEXT
            and max(last.end - last.start, last.new_end - last.new_start) <= _CHANGED
        ):
            joined[-1] = Stretch(last.start, place.end, last.new_start, place.new_end)
        else:
            joined.append(place)
    return joined


def _window(text: str, start: int, end: int) -> str:
    """`text[start:end]` with its context, cut at line ends where there are any."""
    low = _context_start(text, start)
    shown = "…" if low and text[low - 1] != "\n" else ""
    if end - start > _CHANGED and len(text) - (high := _past_placeholder(text, start + _CHANGED)) > 30:
        return f"{shown}{text[low:high]}‹{len(text) - high:,} more characters›"
    high = _past_placeholder(text, end + _CONTEXT)
    if high >= len(text):
        return shown + text[low:]
    line_end = text.rfind("\n", end, high)
    return shown + (text[low:high] + "…" if line_end < 0 else text[low:line_end])


def _context_start(text: str, start: int) -> int:
    if start <= _CONTEXT:
        return 0
    return text.find("\n", start - _CONTEXT, start) + 1 or min(_past_placeholder(text, start - _CONTEXT), start)


def _past_placeholder(text: str, at: int) -> int:
    """A cut never falls inside a placeholder."""
    for source in (placeholders.REDACTED, placeholders.HIDDEN):
        for found in compiled(source).finditer(text, max(at - _LONGEST_PLACEHOLDER, 0), at + _LONGEST_PLACEHOLDER):
            if found.start() < at < found.end():
                return found.end()
    return at
