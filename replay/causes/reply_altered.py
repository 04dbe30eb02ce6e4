from collections.abc import Iterator
from itertools import islice, takewhile

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import REPLY_NOT_READ, Step
from replay.analysis.diffing.leaves import Leaf, leaves
from replay.analysis.diffing.texts import Difference
from replay.analysis.pair import Pair
from replay.causes._blocks import IN_HISTORY, detail_of
from replay.model.call import Visible
from replay.model.dialect import WritableDialect
from replay.model.location import Location, Position

REPLY_ALTERED = CauseKind(
    code="reply-altered",
    needs=Visible.HISTORY,
    is_edit=True,
    check="changed-request",
    provider_reasons=IN_HISTORY,
    remedy="the reply goes back as it came",
    page=Page(
        title="The model's reply went back changed.",
        meaning="Some servers keep the tokens that they generated in the cache. If the reply is parsed and written "
        "out again, it no longer matches them, although each request only appends to the one before.",
        broken='call["function"]["arguments"] = json.dumps(json.loads(arguments), sort_keys=True)',
        repaired='call["function"]["arguments"] = arguments',
    ),
)


class ReplyWentBackChanged(Facts, frozen=True):
    kind = REPLY_ALTERED
    difference: Difference

    def words(self, quote: Quoting) -> Words:
        fix = "send the reply back as it came, and keep tool arguments as the string that the model wrote"
        return Words(f"the model's reply went back changed{detail_of(self.difference)}", fix)

    def texts(self, pair: Pair) -> tuple[str, str] | None:
        return next((leaf.texts() for _, leaf, _ in _alterations(pair)), None)


@REPLY_NOT_READ.detector()
def altered_reply(step: Step) -> Iterator[DetectedCause]:
    pair = step.pair
    if not isinstance(step.child.call.dialect, WritableDialect):  # A tracer rewrites replies and requests apart.
        return
    for index, leaf, difference in islice(_alterations(pair), 1):
        location = Location(pair.new.path(index, leaf.path), difference.offset, difference.line)
        end = Position(len(pair.old.keys), 1.0)
        yield DetectedCause(ReplyWentBackChanged(difference), location, end, excerpt=difference.excerpt)


def _alterations(pair: Pair) -> Iterator[tuple[int, Leaf, Difference]]:
    """Where the parent's reply came back in another form."""
    said = [block for block in pair.reply if block.kind != "thinking" and not pair.is_opaque]
    carried = takewhile(lambda entry: entry[1].role == "assistant", pair.new.blocks_from(pair.new_turn))
    for original, (index, block) in zip(said, (each for each in carried if each[1].kind != "thinking"), strict=False):
        is_changed = original.key != block.key and original.kind == block.kind
        for leaf in leaves(original.value, block.value) if is_changed else ():
            if not (difference := leaf.differences()[0]).hidden_by:
                yield index, leaf, difference
