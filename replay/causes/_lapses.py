"""What the causes that rest on usage alone have in common."""

from replay.analysis.cause import DetectedCause, Evidence, Facts
from replay.analysis.detection import Lapse
from replay.model.call import Writer
from replay.model.location import Location

RECORD = "record the requests as they are sent, with replay.capture() or `replay run`"


def how_to_record(writer: Writer | None) -> str:
    return (writer and writer.to_record) or RECORD


def told_cause(lapse: Lapse, facts: Facts, *group: str, evidence: Evidence = "suspected") -> DetectedCause:
    """Each tool has findings of its own, since the fix names its commands."""
    name = lapse.told.writer.name if lapse.told.writer else ""
    return DetectedCause(facts, Location(), evidence=evidence, group=(*group, name) if name else group)
