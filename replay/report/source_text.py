"""Where a finding's text is written, since when, and who sent it."""

from collections.abc import Iterator

from replay.diagnosis.results import Commit, Finding

_SHORT_ID = 7


def source_facts(finding: Finding) -> Iterator[tuple[str, str, str]]:
    """Each as a label, a place, and what there is to add."""
    if written := finding.written_at:
        package = f" ({written.package})" if written.package else ""
        yield "source", f"{written.file}:{written.line}", package + (f"   {written.text}" if written.text else "")
        if written.commit:
            yield "since", written.commit.id[:_SHORT_ID], _about(written.commit)
    if caller := finding.called_from:
        yield "caller", f"{caller.file}:{caller.line}", f" in {caller.function}" if caller.function else ""


def own_place(finding: Finding) -> tuple[str, int] | None:
    """The file and the line of the user's own code to look at first."""
    written, caller = finding.written_at, finding.called_from
    place = written if written and not written.package else caller
    return (place.file, place.line) if place else None


def _about(commit: Commit) -> str:
    told = f', {commit.date}, "{commit.subject}"' if commit.date else ""
    if commit.between_releases:
        healthy, broken = commit.between_releases
        told += f"; it lies between {healthy}, the last healthy release, and {broken}, the first broken one"
    return told
