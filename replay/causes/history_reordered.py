from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import CHANGED, Step
from replay.causes._blocks import IN_HISTORY, Subject, run_cause, runs_in
from replay.model.call import Visible
from replay.wording import with_article

HISTORY_REORDERED = CauseKind(
    code="history-reordered",
    needs=Visible.HISTORY,
    is_edit=True,
    check="changed-request",
    provider_reasons=IN_HISTORY,
    remedy="old messages keep their order",
    page=Page(
        title="Old content moved within the history.",
        meaning="The prompt is spoiled from the first block that moved. It happens when parallel results are rebuilt "
        "in the order in which they finished, or when messages are loaded with no ORDER BY.",
        broken='rows = db.execute("SELECT * FROM messages WHERE thread = ?", [thread])',
        repaired='rows = db.execute("SELECT * FROM messages WHERE thread = ? ORDER BY position", [thread])',
    ),
)


class BlockMoved(Facts, frozen=True):
    kind = HISTORY_REORDERED
    subject: Subject

    def words(self, quote: Quoting) -> Words:
        fix = "keep earlier messages where they were; sort parallel results once, when they first enter the history"
        return Words(f"{with_article(self.subject.noun(quote))} moved within the history", fix)


@CHANGED.detector(order=43)
def blocks_moved(step: Step) -> Iterator[DetectedCause]:
    for run in runs_in(step, head=False):
        if run[0].op == "moved":
            yield run_cause(step, run, BlockMoved(Subject.of(step.pair.new.blocks[run[0].new])))
