from collections.abc import Iterator

from replay.analysis.cache.entries import is_surely_cacheable, prompt_tokens, tokens_in
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import UNCACHED
from replay.analysis.stages import LinkedCall
from replay.wording import brief

BELOW_MINIMUM = CauseKind(
    code="below-minimum",
    check="never-cached",
    remedy="a marker is added where the prefix is long enough",
    page=Page(
        title="The prefix is shorter than the model's minimum.",
        meaning="Providers cache from 512 to 4,096 tokens up, by model, and ignore shorter prefixes without a word. "
        "The minimum counts everything before the marker.",
        broken="mark(system)  # 600 tokens, ahead of 9,000 tokens of history.",
        repaired="mark(history[-1])  # Covers tools, system prompt and history.",
    ),
)


class TooShort(Facts, frozen=True, kw_only=True):
    kind = BELOW_MINIMUM
    model: str
    minimum_tokens: int
    is_marked: bool
    whole_is_long_enough: bool

    def words(self, quote: Quoting) -> Words:
        prefix, model = "marked prefix" if self.is_marked else "prefix", brief(quote.label(self.model)) or "this model"
        summary = f"the {prefix} is shorter than the {self.minimum_tokens:,} tokens that {model} caches"
        if self.whole_is_long_enough:
            return Words(summary, "put a marker on the newest message")
        return Words(summary, "nothing, unless you can add useful fixed text to reach the minimum")


@UNCACHED.detector(order=10)
def too_short(linked: LinkedCall) -> Iterator[DetectedCause]:
    tokens, end, minimum = prompt_tokens(linked), linked.cached_end, linked.rules.minimum_tokens
    marked = tokens if end in (0, len(linked.prompt.keys)) else tokens_in(linked, end)
    # The whole prompt has a count, but a part of it only an estimate, which needs a margin.
    is_too_short = tokens < minimum if marked == tokens else not is_surely_cacheable(linked, marked)
    if is_too_short:
        is_marked = linked.breakpoints and end > 0
        yield DetectedCause(
            TooShort(
                model=linked.model, minimum_tokens=minimum, is_marked=is_marked, whole_is_long_enough=tokens >= minimum
            )
        )
