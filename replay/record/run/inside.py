"""Starts the hook in a Python process of `replay run`."""

from pathlib import Path

from replay.record.hook import Capture
from replay.record.recorder import Recorder
from replay.record.run.journal import keep_journal
from replay.record.run.plan import Plan


def start(plan: Plan) -> None:
    folder = Path(plan.folder)
    Capture(folder, Recorder(folder))
    keep_journal(plan.journal)
    plan.restore_variables()
