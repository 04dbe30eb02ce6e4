"""What a cause is: its declaration, and one detected instance of it. The causes themselves are in `replay.causes`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

from msgspec import Struct

from replay.analysis.diffing.texts import Excerpt
from replay.model.call import Visible
from replay.model.location import JsonPath, Location, Position, path_text
from replay.model.usage import Usage

if TYPE_CHECKING:
    from replay.analysis.pair import Pair

Evidence = Literal["confirmed", "predicted", "suspected"]
Role = Literal["counted", "hidden", "advice"]
Category = Literal["fixable", "tradeoff", "provider", "unknown"]
Check = Literal["changed-request", "changed-field", "never-cached", "unsafe", "leak"]
T = TypeVar("T")


class Page(Struct, frozen=True, kw_only=True):
    """What `replay explain CODE` shows."""

    title: str
    meaning: str
    broken: str
    repaired: str


class CauseKind(Struct, frozen=True, kw_only=True, eq=False):
    """All that the program knows about one code. Every list and table of causes is derived from these."""

    code: str
    page: Page
    category: Category = "fixable"
    """An accident in the requests, the price of a choice, the provider's doing, or not known."""
    needs: Visible = Visible(0)
    """It is not reported from a log that lacks one of these parts."""
    is_edit: bool = False
    """It is a difference between a request and its parent. `stable_prefix` fails on these."""
    concerns_parent: bool = True
    """It comes from comparing the call with its parent, so a report names that parent."""
    check: Check | None = None
    """How `replay check` treats it. With None, its losses only count in the rates.

    `changed-request` and `never-cached` fail on one loss, and `changed-field` on one that is confirmed at a field of
    the request. `unsafe` warns and `leak` fails, even with no loss.
    """
    provider_reasons: tuple[str, ...] = ()
    """What providers call it, when a reply gives a reason for its miss."""
    provider_reasons_at: Mapping[str, str] = {}
    """Further reasons, each of which only means this cause if that lies in the named field."""
    remedy: str = ""
    """What `--fix` does about it. Empty if `rerun/fixes` has no rewrite for it."""
    obstacle: str = "no rewrite is known for it"
    """Why there is no remedy."""
    outranks_suspects: bool = False
    """Even when it is only suspected, it explains a miss well enough that other suspects are not named."""
    predicts_miss: bool = False
    """Even when it is only suspected, it makes a call with no usage a predicted miss."""
    may_strike_earlier: bool = False
    """A gateway may render it anywhere, so it stays a suspect if the provider stopped reading before it."""
    may_be_loggers: bool = False
    """It is dropped if the same change lay inside what a recent hit read, since only the log can have had it."""

    @property
    def is_timed(self) -> bool:
        return Visible.TIMES in self.needs


class Quoting:
    """How captured text enters a sentence. This one leaves it as it is, and an export's masks it."""

    def value(self, field: str, value: T) -> T:
        """For a whole value of a request or a reply. What an export leaves of it depends on its field."""
        return value

    def name(self, text: str) -> str:
        """For a name that is part of the prompt, such as a tool's."""
        return self.value("name", text)

    def label(self, text: str) -> str:
        """For one word that the API defines, such as a model or a role."""
        return self.value("type", text)

    def account(self, text: str) -> str:
        """For a host, a header's value, or the project and region in a URL."""
        return text

    def path(self, path: JsonPath) -> str:
        return path_text(path)


class Words(Struct, frozen=True):
    summary: str
    fix: str
    excerpt: Excerpt | None = None


class Facts(Struct, frozen=True):
    """What a detector found out. Each way in which a cause can come about is a subclass, with fields of its own."""

    kind: ClassVar[CauseKind]
    obstacle: ClassVar[str] = ""
    """Why the kind's remedy cannot undo it when it comes about in this way."""
    cleared_by_hits: ClassVar[bool] = False
    """As a suspect, it is dropped if a recent hit had it too."""

    @property
    def category(self) -> Category:
        """Who can act on it. Override this where that depends on how it came about."""
        return self.kind.category

    @property
    def may_be_meant(self) -> bool:
        """It gives the conversation another model, other tools or other instructions, as a hand-off would."""
        return False

    def words(self, quote: Quoting) -> Words:
        """Every piece of captured text must pass through `quote`, and be shortened only after that."""
        raise NotImplementedError

    def texts(self, pair: "Pair") -> tuple[str, str] | None:
        """The two texts that its excerpt is cut from, if a diff of the prompts lacks them. Exports cut it afresh."""
        return None


class DetectedCause(Struct, frozen=True):
    facts: Facts
    location: Location = Location()
    position: Position = Position()
    """Where in the parent's prompt it strikes. All that follows is spoiled."""
    evidence: Evidence = "confirmed"
    role: Role = "hidden"
    excerpt: Excerpt | None = None
    """Cut from the text at `location`, unmasked."""
    group: tuple[str, ...] = ()
    """Causes with one code and one group, in one agent, are one finding. So it holds no index that can shift."""
    variant: int = 0
    """A hash of what changed. Unless it is 0, unnamed agents share a finding only by this or by `program`."""
    program: tuple[int, ...] = ()
    """Hashes, of which two sessions of one program are likely to share one."""
    avoidable_tokens: int = 0
    """For advice: the tokens of this call that following it would have made cheaper."""
    advice_costs: Usage | None = None
    """A call that it takes to follow the advice, whose price comes off the saving."""
    readable_blocks: int | None = None
    """How many blocks can still be read, if that is less than all before `position`."""
    volatile_kind: str = ""
    more_alike: int = 0
    """How many causes like this one were left out."""
    revisions: tuple["Revision", ...] = ()
    """What it shows about earlier calls, which had the same fault before the log could tell."""
    against: str = ""
    """The id of the call that its excerpt compares this one with, if that is not its parent."""

    @property
    def kind(self) -> CauseKind:
        return self.facts.kind

    @property
    def place(self) -> str:
        """Its group, as results give it."""
        return " ".join(self.group)


class Revision(Struct, frozen=True):
    """With hindsight, one cause of an earlier call is another."""

    call: str
    was: DetectedCause
    now: DetectedCause
