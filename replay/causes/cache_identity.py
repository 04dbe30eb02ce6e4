from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Evidence, Facts, Page, Quoting, Words
from replay.analysis.detection import MISSED, Step
from replay.analysis.diffing.settings import changed_model
from replay.analysis.diffing.texts import Excerpt
from replay.analysis.stages import ParsedCall
from replay.model import placeholders
from replay.model.jsontext import Json
from replay.model.location import Location
from replay.providers.common.scopes import Scope, accounts, scopes
from replay.wording import brief

CACHE_IDENTITY = CauseKind(
    code="cache-identity",
    check="changed-field",
    provider_reasons=("prompt_cache_key_changed",),
    remedy="the conversation stays with one cache",
    page=Page(
        title="The call reached another cache.",
        meaning="Caches are separate for each workspace, region and upstream, and on newer OpenAI models for each "
        "prompt_cache_key. Routers, pools of keys and replicas behind a balancer move a "
        "conversation between them.",
        broken="client = random.choice(clients)",
        repaired="client = clients[zlib.crc32(thread_id.encode()) % len(clients)]",
    ),
)

UPSTREAM = "upstream"


class OtherCache(Facts, frozen=True):
    kind = CACHE_IDENTITY
    scope: Scope
    continues: bool

    def words(self, quote: Quoting) -> Words:
        scope, name = self.scope, self.scope.name
        told = f"{name} changed" if scope.is_field else f"it went to another {name}"
        whom = "the whole conversation" if self.continues else "all conversations that share this prefix"
        before, after = (self._shown(value, quote) if value else "(not sent)" for value in (scope.before, scope.after))
        return Words(
            f"{told}, {'and each has' if scope.is_certain else 'which may have'} its own cache",
            f"keep one {name} for {whom}" + ("; pin it with provider.order" if name == UPSTREAM else ""),
            None if scope.is_secret else Excerpt("", before, after, ""),
        )

    def _shown(self, value: Json, quote: Quoting) -> str:
        if self.scope.is_field:
            return brief(str(quote.value(self.scope.name, value)))
        return brief(quote.value("provider", value) if self.scope.name == UPSTREAM else quote.account(value))


class OtherQueue(Facts, frozen=True):
    kind = CACHE_IDENTITY
    obstacle = "the two calls were sent in different ways"
    cleared_by_hits = True
    reader_is_batch: bool

    def words(self, quote: Quoting) -> Words:
        if self.reader_is_batch:
            summary = "it ran in a batch, which may not read what an ordinary request wrote"
            return Words(summary, "warm the cache with a batch of one request, and send the rest once that has ended")
        summary = "it is an ordinary request, which may not read what a batch wrote"
        return Words(summary, "send all the calls that share this prefix in one way")


@MISSED.detector(order=31)
def other_queue(step: Step) -> Iterator[DetectedCause]:
    wrote, reads = (each.reply.service_tier == "batch" for each in (step.expected.owner, step.child))
    if wrote != reads:
        yield DetectedCause(OtherQueue(reads), evidence="suspected", group=("batch",))


@MISSED.detector(order=30)
def other_cache(step: Step) -> Iterator[DetectedCause]:
    if scope := changed_scope(step.parent, step.child):
        location = Location((scope.name,) if scope.is_field else ())
        evidence: Evidence = "confirmed" if scope.is_certain else "suspected"
        yield DetectedCause(OtherCache(scope, step.continues), location, evidence=evidence, group=(scope.name,))


def changed_scope(old: ParsedCall, new: ParsedCall) -> Scope | None:
    """The first sign that two calls to one model reached different caches."""
    same_origin = old.call.envelope == new.call.envelope and old.call.request.frame == new.call.request.frame
    same_accounts = old.call.outcome.headers == new.call.outcome.headers or accounts(old.call) == accounts(new.call)
    if same_origin and same_accounts and old.reply.upstream == new.reply.upstream:
        return None
    if changed_model(old, new):
        return None
    servers = Scope(UPSTREAM, old.reply.upstream, new.reply.upstream), Scope("host", old.host, new.host)
    for scope in (*servers, *scopes(old.call, new.call, new.rules)):
        # A header that only one call has may just not have been logged.
        is_comparable = scope.is_field or (scope.before and scope.after)
        if is_comparable and not placeholders.may_be_equal(scope.before, scope.after):
            return scope
    return None
