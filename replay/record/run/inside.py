"""Starts the hook in a Python process of `replay run`."""

from pathlib import Path

from replay.record.hook import Capture, wishes_of_the_run
from replay.record.run.children import prepare_children
from replay.record.run.journal import keep_journal
from replay.record.run.plan import Plan
from replay.record.run.wishes import RunRecorder


def start(plan: Plan) -> None:
    folder, wishes = Path(plan.folder), wishes_of_the_run()
    assert wishes is not None
    Capture(folder, RunRecorder(folder, wishes))
    keep_journal(plan.journal)
    plan.restore_variables()
    # An environment with another plan comes from a `replay run` inside this one.
    prepare_children(lambda environment: (Plan.found_in(environment) or plan).applied_to(environment))
