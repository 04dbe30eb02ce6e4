from collections.abc import Iterator

from replay.analysis.cache.entries import is_surely_cacheable, prompt_tokens
from replay.analysis.cache.expectation import WORTH_ADVICE_TOKENS
from replay.analysis.cache.rules import lifetime
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import OPENING, Opening
from replay.analysis.diffing.sequences import common_ends, common_prefix
from replay.analysis.diffing.texts import excerpt_of
from replay.analysis.stages import LinkedCall
from replay.model import placeholders
from replay.model.call import Visible
from replay.model.location import Location, path_text

VARYING_START = CauseKind(
    code="varying-start",
    needs=Visible.SYSTEM | Visible.HISTORY,
    obstacle="only you can tell where the varying text may go",
    page=Page(
        title="Requests share a long text, but something that varies comes ahead of it.",
        meaning="A cache matches from the first character on. A user's name above the instructions, or a question "
        "above the document, makes each request pay for all that follows. This is advice, and counts as no miss.",
        broken='prompt = f"{question}\\n\\n{document}"',
        repaired='prompt = f"{document}\\n\\n{question}"',
    ),
)

_MOST_VARYING = 600  # Characters. A longer text that differs is taken for another agent's prompt.


class SharedTextComesLate(Facts, frozen=True):
    kind = VARYING_START
    has_markers: bool

    def words(self, quote: Quoting) -> Words:
        marker = ", and end the shared text with a marker" if self.has_markers else ""
        summary = "these requests share a long text, but a short one that varies comes ahead of it"
        return Words(summary, f"move what varies behind the shared text{marker}")


@OPENING.detector()
def shared_text_comes_late(opening: Opening) -> Iterator[DetectedCause]:
    """Two such prompts may be two agents. From the third on, the text is taken to vary with the request."""
    if len(opening.earlier) == 2 and (cause := _behind_varying_text(opening.earlier[1], opening.call)):
        others = (_behind_varying_text(opening.earlier[0], later) for later in (opening.earlier[1], opening.call))
        if all(other and other.location.path == cause.location.path for other in others):
            yield cause


def _behind_varying_text(old: LinkedCall, new: LinkedCall) -> DetectedCause | None:
    before, after = old.prompt, new.prompt
    index = common_prefix(before.keys, after.keys)
    if index >= min(len(before.keys), len(after.keys)) or placeholders.other_keys(old.masked_with, new.masked_with):
        return None
    was, now = before.blocks[index].value, after.blocks[index].value
    if type(was) is not str or type(now) is not str or abs(len(was) - len(now)) > _MOST_VARYING:
        return None
    start, end = common_ends(was, now)
    if max(len(was), len(now)) - start - end > _MOST_VARYING:
        return None
    stop = index + 1 + common_prefix(before.keys[index + 1 :], after.keys[index + 1 :])
    share = (end + after.offsets[stop] - after.offsets[index + 1]) / after.offsets[-1]
    total, gap = prompt_tokens(new), (new.call.started or 0) - (old.call.started or 0)
    tokens = min(round(share * total), total - new.read_tokens)
    if tokens < WORTH_ADVICE_TOKENS or not is_surely_cacheable(new, tokens) or gap > (lifetime(old) or gap):
        return None
    return DetectedCause(
        SharedTextComesLate(new.breakpoints),
        Location(after.path(index, ()), start, now.count("\n", 0, start) + 1),
        after.position(index, start),
        role="advice",
        excerpt=excerpt_of(was, now),
        group=(path_text(after.path(index)),),
        avoidable_tokens=tokens,
        against=old.id,
    )
