from collections.abc import Callable, Iterator

from replay.analysis.cache.rules import lifetime
from replay.analysis.cause import Category, CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import CHANGED, MISSED, NO_SUSPECT, Step
from replay.analysis.diffing.settings import changed_model, setting_changes
from replay.analysis.diffing.texts import Excerpt, excerpt_of
from replay.analysis.pair import Pair
from replay.causes._blocks import marked_path
from replay.model.blocks import Block
from replay.model.call import Visible
from replay.model.jsontext import Json, dumps
from replay.model.location import Location, path_text
from replay.model.settings import Setting
from replay.providers.common.claude import has_citations, is_image
from replay.wording import brief, duration

SETTING_CHANGED = CauseKind(
    code="setting-changed",
    needs=Visible.SETTINGS,
    is_edit=True,
    check="changed-request",
    provider_reasons=(
        *("model_changed", "system_changed", "service_tier_changed"),
        *("text_format_changed", "reasoning_effort_changed", "verbosity_changed"),
    ),
    may_strike_earlier=True,
    remedy="the setting keeps its first value",
    page=Page(
        title="A parameter or header that is part of the cache key changed.",
        meaning="The provider renders some settings into the prompt: the output schema, tool_choice, thinking and "
        "effort among them. Sampling, max_tokens, stream and metadata are safe to vary.",
        broken='ask(history, tool_choice={"type": "any"} if must_act else {"type": "auto"})',
        repaired='ask([*history, user("Use a tool now.")] if must_act else history, tool_choice={"type": "auto"})',
    ),
)

_SHOWN_WHOLE = 60


class OtherValue(Facts, frozen=True):
    kind = SETTING_CHANGED
    cleared_by_hits = True
    setting: Setting

    def words(self, quote: Quoting) -> Words:
        name = path_text(self.setting.path)
        return Words(
            f"{name} changed, and {'it is' if self.setting.documented else 'it may be'} part of the cache key",
            f"send the same {name} on every turn of a conversation",
        )

    def texts(self, pair: Pair) -> tuple[str, str] | None:
        changes = (each for each in setting_changes(pair.parent, pair.child) if each.setting == self.setting)
        return next((_texts(each.before, each.after) for each in changes), None)


class OtherApi(Facts, frozen=True):
    kind = SETTING_CHANGED
    before: str
    after: str

    def words(self, quote: Quoting) -> Words:
        summary = "the conversation moved to another API, which renders the prompt in its own way"
        return Words(
            summary, f"keep the conversation on the {self.before} API", Excerpt("", self.before, self.after, "")
        )


class OtherLifetime(Facts, frozen=True):
    kind = SETTING_CHANGED
    obstacle = "try --ttl, which gives all markers one lifetime"
    cleared_by_hits = True
    before_s: int
    after_s: int

    def words(self, quote: Quoting) -> Words:
        return Words(
            f"the markers' lifetime changed from {duration(self.before_s)} to {duration(self.after_s)}, "
            "which may keep a call from reading the newest entry",
            "send the same ttl on every turn of a conversation",
        )


class OtherTier(Facts, frozen=True):
    kind = SETTING_CHANGED
    obstacle = "the provider chose the tier"
    cleared_by_hits = True
    before: str
    after: str

    @property
    def category(self) -> Category:
        return "provider"

    def words(self, quote: Quoting) -> Words:
        before, after = (brief(quote.value("service_tier", tier)) for tier in (self.before, self.after))
        summary = f"the provider served it on the {after} tier and its parent on {before}, which may not share a cache"
        return Words(summary, f"stay within the limits of the {before} tier, or ask for {after} from the first turn")


class FirstImage(Facts, frozen=True):
    kind = SETTING_CHANGED
    obstacle = "the attachment has to enter the conversation some time"
    cleared_by_hits = True

    def words(self, quote: Quoting) -> Words:
        return Words(
            "the first image entered the conversation, which makes the provider render the messages anew",
            "expect this once per conversation; send a first image early, while the history is short",
        )


class FirstCitations(FirstImage, frozen=True):
    def words(self, quote: Quoting) -> Words:
        return Words(
            "citations were switched on, which changes the system prompt that the provider renders",
            "enable citations on a document of the first turn, or in a conversation of its own",
        )


@CHANGED.detector(order=20)
def other_settings(step: Step) -> Iterator[DetectedCause]:
    """Only suspected where no provider documents the setting, or where it spoils nothing that was expected."""
    old, new = step.parent, step.child
    if step.changes_format and not changed_model(old, new):
        yield DetectedCause(OtherApi(old.call.dialect.name, new.call.dialect.name), group=("API",))
    changes = setting_changes(old, new)
    for change in changes:
        setting = change.setting
        if any(other.setting.name == setting.switch for other in changes):
            continue
        start = step.pair.old.section_start(setting.spoils)
        is_sure = setting.documented and start < step.expected.end
        yield DetectedCause(
            OtherValue(setting),
            Location(setting.path),
            step.pair.old.position(start if is_sure else 0),
            evidence="confirmed" if is_sure else "suspected",
            excerpt=_excerpt(*_texts(change.before, change.after)),
            group=(path_text(setting.path),),
        )


@MISSED.detector(order=65)
def other_lifetime(step: Step) -> Iterator[DetectedCause]:
    owner, child, end = step.expected.owner, step.child, step.expected.end
    both_marked = step.pair.same_head and owner.breakpoints and child.breakpoints and child.markers
    if both_marked and owner.rules is child.rules:
        before, after = lifetime(owner, end), lifetime(child, end)
        if before and after and before != after:
            location = Location(marked_path(child, child.cached_end))
            yield DetectedCause(OtherLifetime(before, after), location, evidence="suspected", group=("lifetime",))


@NO_SUSPECT.detector(order=50)
def other_tier(step: Step) -> Iterator[DetectedCause]:
    before, after = step.parent.reply.service_tier, step.child.reply.service_tier
    if before and after and before != after and "batch" not in (before, after):
        yield DetectedCause(OtherTier(before, after), evidence="suspected", group=("tier",))


@MISSED.detector(order=70)
def first_attachments(step: Step) -> Iterator[DetectedCause]:
    """No field of the request changes, but Claude renders a prompt with citations or images in another way."""
    pair, old, new, end = step.pair, step.pair.old, step.pair.new, step.expected.end
    if step.child.rules.cache != "breakpoint":
        return
    come = pair.fresh_blocks if step.continues else new.blocks_from(pair.common)
    if old.tools_end < end and (index := _first(pair, come, has_citations)) is not None:
        yield DetectedCause(
            FirstCitations(), Location(new.path(index)), old.position(old.tools_end), group=("citations",)
        )
    if old.history_start < end and (index := _first(pair, new.blocks_from(pair.new_turn), is_image)) is not None:
        location, position = Location(new.path(index)), old.position(old.history_start)
        yield DetectedCause(FirstImage(), location, position, evidence="suspected", group=("images",))


def _first(pair: Pair, come: list[tuple[int, Block]], is_of_sort: Callable[[Block], bool]) -> int | None:
    """Where such a block enters a conversation that had none."""
    for index, block in come:
        if block.kind != "text" and is_of_sort(block):
            return None if any(map(is_of_sort, pair.old.blocks)) else index
    return None


def _texts(before: Json, after: Json) -> tuple[str, str]:
    old, new = ("(not sent)" if value is None else dumps(value).decode() for value in (before, after))
    return old, new


def _excerpt(old: str, new: str) -> Excerpt:
    return Excerpt("", old, new, "") if max(len(old), len(new)) <= _SHOWN_WHOLE else excerpt_of(old, new)
