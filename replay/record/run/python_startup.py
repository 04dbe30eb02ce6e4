"""Starts the hook in each Python process of `replay run`. bootstrap/sitecustomize.py calls it."""

from pathlib import Path

from replay.record.hook import Capture
from replay.record.run.children import prepare_children
from replay.record.run.file_list import list_new_files
from replay.record.run.plan import Plan
from replay.record.run.shared_privacy import RunRecorder, shared_privacy


def start(plan: Plan) -> None:
    Capture(Path(plan.folder), RunRecorder(Path(plan.folder), shared_privacy(plan.privacy_file)))
    list_new_files(plan.file_list)
    plan.restore_variables()
    # An environment with another plan comes from a `replay run` inside this one.
    prepare_children(lambda environment: (Plan.found_in(environment) or plan).applied_to(environment))
