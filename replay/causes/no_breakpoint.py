from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import UNCACHED
from replay.analysis.stages import LinkedCall
from replay.causes._frameworks import Framework, framework_of
from replay.model.call import Visible
from replay.model.dialect import Dialect

NO_BREAKPOINT = CauseKind(
    code="no-breakpoint",
    needs=Visible.MARKERS,
    check="never-cached",
    remedy="markers are added",
    page=Page(
        title="Nothing in the request asks for caching.",
        meaning="Claude caches nothing unless the request has a marker, and neither does OpenAI's explicit mode. Most "
        "frameworks have a setting that adds the markers, such as LangChain's AnthropicPromptCachingMiddleware. The "
        "fix names it where the log shows the framework.",
        broken="client.messages.create(model=model, system=system, messages=history)",
        repaired='client.messages.create(model=model, system=system, messages=history, cache_control={"type": '
        '"ephemeral"})',
    ),
)


class NoMarker(Facts, frozen=True):
    kind = NO_BREAKPOINT
    dialect: Dialect
    takes_request_marker: bool
    framework: Framework | None

    def words(self, quote: Quoting) -> Words:
        dialect = self.dialect
        fix = f"{dialect.marker_advice} the last system block and the newest message"
        if dialect.request_marker and self.takes_request_marker:
            fix += f"; a top-level {dialect.request_marker} does the second"
        return Words("nothing in the request asks for caching", self.framework.to_mark if self.framework else fix)


@UNCACHED.detector(order=20)
def no_marker(linked: LinkedCall) -> Iterator[DetectedCause]:
    if linked.breakpoints and not linked.cached_end:
        yield DetectedCause(NoMarker(linked.call.dialect, linked.rules.takes_request_marker, framework_of(linked)))
