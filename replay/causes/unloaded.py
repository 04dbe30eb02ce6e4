"""A cause under `expired`: Ollama unloads an idle model, and its cache goes with it."""

from collections.abc import Iterator

from replay.analysis.cause import DetectedCause, Facts, Quoting, Words
from replay.analysis.detection import MISSED, Step
from replay.analysis.stages import LinkedCall
from replay.causes.expired import EXPIRED
from replay.model.location import Location
from replay.model.usage import first_count
from replay.providers.ollama import Ollama, keep_alive_s
from replay.wording import duration

_LOADING_S = 1  # Finding a model that is still loaded takes tenths of a second, and loading one takes seconds.


class ModelUnloaded(Facts, frozen=True):
    kind = EXPIRED
    obstacle = "only a longer keep_alive keeps the model loaded"
    idle_s: float
    kept_s: float

    def words(self, quote: Quoting) -> Words:
        if not self.kept_s:
            summary = "keep_alive is 0, so Ollama unloads the model, and its cache, after each call"
        else:
            summary = (
                f"the model sat idle for {duration(self.idle_s)}, "
                f"and Ollama unloads it, and its cache, after {duration(self.kept_s)}"
            )
        return Words(summary, 'send a keep_alive that outlasts your pauses, such as "1h", or -1 for ever')


@MISSED.detector(order=10)
def model_unloaded(step: Step) -> Iterator[DetectedCause]:
    """Another client's call, or the server's own default, can keep it loaded, so a pause alone proves nothing."""
    owner, child = step.expected.owner, step.child
    if not isinstance(owner.call.dialect, Ollama) or not owner.reply.self_hosted:
        return
    kept, used = keep_alive_s(owner.call.request.get("keep_alive")), step.descendants.last_use(owner, step.expected.end)
    if kept is None or used is None or child.call.started is None:
        return
    idle = child.call.started - used - _seconds(owner, "total_duration")  # Its clock starts when a reply ends.
    if idle > kept or not kept:
        is_sure = not kept or _seconds(child, "load_duration") >= _LOADING_S
        yield DetectedCause(
            ModelUnloaded(idle, kept), Location(("keep_alive",)), evidence="confirmed" if is_sure else "suspected"
        )


def _seconds(linked: LinkedCall, field: str) -> float:
    return (first_count(linked.call.reply and linked.call.reply.outline(), field) or 0) / 1e9
