"""What a coding agent's transcript shows between two calls. Its user cannot change the requests, only their habits.

An event at the time of a miss is no proof, since the same event often passes with a full hit.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from replay.analysis.cause import Category, CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import LAPSED, SUMMARISED, Lapse
from replay.causes._lapses import told_cause
from replay.causes.compaction import COMPACTION
from replay.causes.model_changed import MODEL_CHANGED
from replay.causes.setting_changed import SETTING_CHANGED
from replay.causes.system_changed import SYSTEM_CHANGED
from replay.causes.tools_changed import TOOLS_CHANGED
from replay.model.call import Writer
from replay.wording import brief

RESTARTED = CauseKind(
    code="restarted",
    category="tradeoff",
    provider_reasons=("system_changed", "messages_changed"),
    obstacle="the agent builds its own prompt",
    page=Page(
        title="The coding agent was upgraded or resumed, and built its prompt afresh.",
        meaning="A new process may have other tools, instructions or facts about your project, and all the history "
        "behind them is then paid for again. A restart is free once the cache has expired anyway, and cheap while the "
        "history is short.",
        broken="/exit\nclaude --resume",
        repaired="/compact\n/exit\nclaude --resume",
    ),
)


class _UsersChoice(Facts, frozen=True):
    obstacle = "the agent builds its own prompt"
    agent: Writer

    @property
    def category(self) -> Category:
        return "tradeoff"

    def _while_short(self, act: str) -> str:
        return (
            f"{act} at the start of a session or right after {self.agent.compact_command}, while the history is short"
        )


class SwitchedModel(_UsersChoice, frozen=True):
    kind = MODEL_CHANGED
    before: str
    after: str

    def words(self, quote: Quoting) -> Words:
        before, after = brief(quote.label(self.before)), brief(quote.label(self.after))
        return Words(f"the model changed from {before} to {after}", self._while_short("switch models"))


class SwitchedEffort(_UsersChoice, frozen=True):
    kind = SETTING_CHANGED
    effort: str
    """Empty if it is the speed that changed."""

    def words(self, quote: Quoting) -> Words:
        if not self.effort:
            return Words("fast mode was turned on or off", self._while_short("switch it"))
        return Words(f"the effort changed to {brief(quote.label(self.effort))}", self._while_short("set the effort"))


class Restarted(_UsersChoice, frozen=True):
    kind = RESTARTED
    versions: tuple[str, ...]
    """Before and after an upgrade."""

    def words(self, quote: Quoting) -> Words:
        versions = " to ".join(brief(quote.label(each)) for each in self.versions)
        return Words(
            f"{self.agent.name} was upgraded from {versions}" if versions else "the session was resumed",
            f"leave a long session running, or run {self.agent.compact_command} before you quit it",
        )


class LateTools(_UsersChoice, frozen=True):
    kind = TOOLS_CHANGED

    def words(self, quote: Quoting) -> Words:
        return Words("tools or MCP servers came or went", self._while_short("connect MCP servers and add plugins"))


class OtherInstructions(_UsersChoice, frozen=True):
    kind = SYSTEM_CHANGED

    def words(self, quote: Quoting) -> Words:
        return Words(f"{self.agent.name} changed its system prompt", self._while_short("change its settings"))


class SummariserMissed(_UsersChoice, frozen=True):
    kind = COMPACTION

    def words(self, quote: Quoting) -> Words:
        summary = "the call that summarised the history did not read it from the cache"
        return Words(summary, "compact less often, or start a new session when the task changes")


class ResultsCleared(_UsersChoice, frozen=True):
    kind = COMPACTION

    def words(self, quote: Quoting) -> Words:
        return Words(
            f"{self.agent.name} cleared old tool results, and all that followed them was paid for again",
            f"run {self.agent.compact_command} between tasks, before the context fills up",
        )


class Compacted(_UsersChoice, frozen=True):
    kind = COMPACTION

    def words(self, quote: Quoting) -> Words:
        return Words("the history was replaced by a summary", "nothing: a summary is new text, so none was paid twice")


@LAPSED.detector(order=20)
def switched_model(lapse: Lapse) -> Iterator[DetectedCause]:
    if (agent := lapse.child.call.coding_agent) and lapse.parent.model != lapse.child.model:
        yield told_cause(lapse, SwitchedModel(agent, lapse.parent.model, lapse.child.model), evidence="confirmed")


@LAPSED.detector(order=40)
def other_events(lapse: Lapse) -> Iterator[DetectedCause]:
    return (told_cause(lapse, facts, type(facts).__name__) for facts in events_in(lapse))


def events_in(lapse: Lapse) -> Iterator[_UsersChoice]:
    """The likeliest first."""
    if (agent := lapse.child.call.coding_agent) is None:
        return
    parent, child, events = lapse.parent, lapse.child, lapse.told.events
    if "summarising" in events:
        yield SummariserMissed(agent)
    if "clearing" in events:
        yield ResultsCleared(agent)
    before = parent.call.outcome.reported
    if before and lapse.told.effort not in ("", before.effort):
        yield SwitchedEffort(agent, lapse.told.effort)
    if (parent.reply.service_tier == "fast") != (child.reply.service_tier == "fast"):
        yield SwitchedEffort(agent, "")
    versions = parent.call.origin.release, child.call.origin.release
    if all(versions) and versions[0] != versions[1]:
        yield Restarted(agent, versions)
    elif "resume" in events:
        yield Restarted(agent, ())
    if "tools" in events:
        yield LateTools(agent)
    if "system" in events:
        yield OtherInstructions(agent)


@SUMMARISED.detector()
def compacted(lapse: Lapse) -> Iterator[DetectedCause]:
    if agent := lapse.child.call.coding_agent:
        yield replace(told_cause(lapse, Compacted(agent), evidence="confirmed"), role="advice")
