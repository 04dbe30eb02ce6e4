"""What the `stable_prefix` fixture gives a test."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from replay.analysis.stages import JudgedCall
from replay.causes.catalog import known_code
from replay.causes.no_breakpoint import NO_BREAKPOINT
from replay.config import load_config
from replay.diagnosis.breaks import ANY_SIZE, missing_marker, prefix_breaks
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.findings import findings_of
from replay.diagnosis.handoffs import handoff_of
from replay.diagnosis.reporting import worded
from replay.diagnosis.results import CallReport, Cause, Finding
from replay.diagnosis.stream import Diagnoser
from replay.ingest import targets
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.body import Body
from replay.model.call import Logged
from replay.providers.registry import USAGE_FIELDS
from replay.record.hook import Capture
from replay.record.recorder import Recorder, end_abandoned
from replay.report.diff_layout import Look, diff_rows
from replay.report.diff_text import diff_lines
from replay.report.lines import Line, Span, as_text, visible
from replay.report.why_text import excerpt_lines, place, source_lines
from replay.sources.locating import with_sources
from replay.sources.repository import Repository
from replay.wording import counted

_DIFF_LINES_SHOWN = 60
_WIDTH = 120


class StablePrefix:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """Where the test's calls are recorded."""
        self._repository = Repository.at(None)
        self._accepted = set(map(known_code, load_config().accept))

    def accept(self, *codes: str) -> None:
        """Let these causes pass, as with `accept("compaction")`."""
        self._accepted.update(map(known_code, codes))

    def capture(self) -> Capture:
        return Capture(self.folder, Recorder(self.folder, masker=Masker(Key.throwaway())), pinned=True)

    def failure(self) -> str | None:
        """Why the test fails, if it does."""
        end_abandoned()
        unmeasured = map(_without_usage, targets.read(self.folder).calls)
        diagnosed = DiagnosedLog(unmeasured, diagnoser=Diagnoser([ANY_SIZE], priced=False))
        calls = list(diagnosed.reports.values())
        if not calls:
            return (
                "stable_prefix captured no call to a model, so it has checked nothing. It records HTTP requests: "
                "mock the transport (httpx.MockTransport), not the client or the model."
            )
        if all(call.error and call.verdict == "error" for call in calls):
            return visible(f"stable_prefix has checked nothing, since no call succeeded. The last: {calls[-1].error}")
        reports = {
            judged.id: replace(diagnosed.reports[judged.id], causes=_faults(judged)) for judged in diagnosed.sent()
        }
        findings = [each for each in findings_of(list(reports.values()), reports) if each.code not in self._accepted]
        unmarked = [] if NO_BREAKPOINT.code in self._accepted else _unmarked(diagnosed)
        of_all, lines = f"of {counted(len(calls), 'call')}", list[Line]()
        if findings:
            findings = with_sources(findings, reports, diagnosed.judged, self._repository)
            broken = len({name for finding in findings for name in finding.calls})
            lines += self._report(diagnosed, findings, reports, f"{broken:,} {of_all}")
        if unmarked:
            lines += [[]] if lines else []
            call = unmarked[0]
            first = with_sources(findings_of([call], reports), {call.id: call}, diagnosed.judged, self._repository)[0]
            lines += _unmarked_lines(first, call, f"{len(unmarked):,} {of_all}")
        return as_text(lines) if lines else None

    def _report(
        self, diagnosed: DiagnosedLog, findings: list[Finding], reports: dict[str, CallReport], share: str
    ) -> list[Line]:
        cause = findings[0].cause_in(call := reports[findings[0].example])
        lines = [[Span(visible(f"the prompt's prefix broke in {share}: {cause.summary}"))]]
        for finding in findings:
            lines += [[], *_finding_lines(finding, reports[finding.example])]
        diff = [line for _, line in diff_lines(diff_rows(diagnosed.compare(call.id), Look(3, False)), _WIDTH)]
        lines += [[], [Span(visible(f"{call.id} against {call.parent}:"))], *diff[:_DIFF_LINES_SHOWN], []]
        left_out = len(diff) - _DIFF_LINES_SHOWN
        command = shlex.join(["replay", "diff", "--in", str(self.folder), "--", call.id, call.parent or call.id])
        label = f"{counted(left_out, 'more line')}" if left_out > 0 else "To look closer"
        codes = ", ".join(dict.fromkeys(f'"{finding.code}"' for finding in findings))
        return [
            *lines,
            [Span(visible(f"{label}: {command}"))],
            [Span(f"If it is meant: stable_prefix.accept({codes})")],
        ]


def _faults(judged: JudgedCall) -> list[Cause]:
    breaks = prefix_breaks(judged)
    return [] if handoff_of(judged, breaks) else [worded(each, None) for each in breaks]


def _unmarked(diagnosed: DiagnosedLog) -> list[CallReport]:
    """A hand-off is left out, since it could have read nothing even with a marker."""
    return [
        replace(diagnosed.reports[judged.id], causes=[worded(cause, None)])
        for judged in diagnosed.sent()
        if (cause := missing_marker(judged)) and not handoff_of(judged, prefix_breaks(judged))
    ]


def _unmarked_lines(finding: Finding, call: CallReport, share: str) -> list[Line]:
    lines = (
        f"{share} sent a conversation again with no cache marker, and {call.model} caches nothing without one",
        "",
        f"{finding.code}: {finding.summary}",
        f"  --> {call.id}, which continues {call.parent}",
        *as_text(source_lines(finding, None)).splitlines(),
        f"  fix: {finding.fix}",
        "",
        f'If it is meant, or a gateway adds the markers: stable_prefix.accept("{finding.code}")',
    )
    return [[Span(visible(line))] for line in lines]


def _finding_lines(finding: Finding, call: CallReport) -> list[Line]:
    cause = finding.cause_in(call)
    return [
        [Span(visible(f"{cause.code}: {cause.summary}"))],
        [Span(visible(f"  --> {call.id}  {place(call, cause)}"))],
        *(excerpt_lines(cause.excerpt, _WIDTH) if cause.excerpt else []),
        *source_lines(finding, None),
        [Span(visible(f"  fix: {cause.fix}"))],
    ]


def _without_usage(call: Logged) -> Logged:
    """A mock's usage is made up, so the requests alone are judged."""
    if call.reply and type(reply := call.reply.value()) is dict:
        return replace(call, reply=Body.of({name: value for name, value in reply.items() if name not in USAGE_FIELDS}))
    return call
