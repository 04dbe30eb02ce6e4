"""What a bug report says, in order. Markdown and HTML only draw it."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from replay.diagnosis.comparison import Hunk
from replay.diagnosis.results import CallReport, Cause, Finding
from replay.export.bundle.lines import CallLine
from replay.export.selection import Selection
from replay.export.trimming import shows
from replay.report import figures, why_text
from replay.report.diff_layout import Look, Row, hunk_rows
from replay.report.headline import headline as headline_lines
from replay.report.lines import Span, as_text
from replay.report.listings import gap_cell, lost_cell
from replay.report.source_text import source_facts
from replay.wording import counted

USAGE_HEADER = ("turn", "verdict", "input", "read", "written", "gap", "cost", "lost", "cause")
FIGURE_COLUMNS = range(2, 8)

_TURNS_AROUND = 2
_MAX_ROWS = 60
_MAX_BARS = 120


class Fact(Struct):
    label: str
    text: str


class Turn(Struct):
    """A row of the usage table."""

    cells: list[str]
    is_subject: bool


class Section(Struct, kw_only=True):
    """One finding, or a call that has none."""

    label: str
    summary: str
    hunks: list[Hunk] = []
    rows: list[Row] = []
    cost_and_fix: list[Fact] = []
    facts: list[Fact]
    turns: list[Turn]


class Bar(Struct):
    number: int
    read: int
    written: int
    uncached: int
    missed: bool


class Document(Struct):
    title: str
    headline: list[str]
    sections: list[Section]
    findings: int
    """How many there are, shown or not."""
    bars: list[Bar]
    bar_unit: str
    notes: list[str]


def document_of(selection: Selection) -> Document:
    diagnosis, sections, described = selection.diagnosis, list[Section](), set[str]()
    for finding in filter(why_text.is_worth_telling, selection.findings):
        sections.append(_finding_section(selection, finding, is_described=finding.example in described))
        described.add(finding.example)
    # The headline quotes the id of a lone call, and the error of the last.
    quoted = selection.masked[selection.default_call.id].report
    calls = [quoted if call is selection.default_call else call for call in diagnosis.calls]
    all_failed = diagnosis.totals.errors == diagnosis.totals.calls
    headline = as_text(headline_lines(replace(diagnosis, calls=[quoted] if all_failed else calls))).splitlines()
    total = sum(map(why_text.is_worth_telling, diagnosis.findings))
    more = f", and {counted(total - 1, 'more finding')}" if total > 1 else ""
    title = f"{sections[0].label}: {sections[0].summary}{more}" if sections else headline.pop(0)
    whole_session = selection.diagnosed.sessions[diagnosis.calls[0].session]
    bars, bar_unit = _bars(whole_session if diagnosis.totals.sessions == 1 else diagnosis.calls)
    return Document(
        title=title,
        headline=headline,
        sections=sections or [_call_section(selection, selection.default_call)],
        findings=total,
        bars=bars,
        bar_unit=bar_unit,
        notes=selection.notes(),
    )


def _call_section(selection: Selection, unmasked: CallReport) -> Section:
    call = selection.masked[unmasked.id].report
    facts = [Fact("Verdict", f"{call.verdict}: {why_text.reading(call)}"), *_facts(selection, unmasked)]
    return Section(label=call.verdict, summary=call.id, facts=facts, turns=_turns(selection, unmasked))


def _finding_section(selection: Selection, finding: Finding, *, is_described: bool) -> Section:
    """If its call `is_described` in an earlier section, that call's facts and turns are not repeated."""
    unmasked, line = selection.diagnosed.reports[finding.example], selection.masked[finding.example]
    call = line.report
    masked = selection.masked_finding(finding)
    cause = masked.cause_in(call)
    sources = [Fact(word.capitalize(), place + more) for word, place, more in source_facts(masked)]
    hunks = _hunks(line, cause)
    rows = list(islice((row for hunk in hunks for row in hunk_rows(hunk, Look())), _MAX_ROWS + 1))
    if len(rows) > _MAX_ROWS:
        rows[-1] = Row("fold", [Span("⋯ more lines", "dim")])
    has_several_categories = len(selection.diagnosis.totals.lost_by_category) > 1
    cost = why_text.finding_cost(finding, selection.diagnosed.reports, has_several_categories)
    return Section(
        label=f"{why_text.severity(call, cause)[0]}[{cause.code}]",
        summary=cause.summary,
        hunks=hunks,
        rows=rows,
        cost_and_fix=[*sources, Fact("Cost", cost), Fact("Fix", cause.fix)],
        facts=[
            Fact("Verdict", f"{call.verdict}, {cause.evidence}"),
            Fact("Where", f"{call.id} {why_text.place(call, cause)}"),
            *(Fact("Evidence", note) for note in dict.fromkeys([*why_text.evidence_notes(call, cause), *call.notes])),
            *(() if is_described else _facts(selection, unmasked)),
        ],
        turns=[] if is_described else _turns(selection, unmasked),
    )


def _hunks(line: CallLine, cause: Cause) -> list[Hunk]:
    hunks = [hunk for hunk in line.comparison.hunks if shows(hunk, cause)] if line.comparison else []
    if (excerpt := cause.excerpt) and not any(hunk.before or hunk.after for hunk in hunks):
        before, after = (excerpt.lead + changed + excerpt.trail for changed in (excerpt.removed, excerpt.added))
        return [Hunk("edited", cause.path, "value", before, after, first_line=cause.text_line or 1)]
    return hunks[:4]


def _facts(selection: Selection, unmasked: CallReport) -> Iterator[Fact]:
    line, parent = selection.masked[unmasked.id], selection.masked.get(unmasked.parent or "")
    call = line.report
    ids = [
        f"{', '.join(each.request_ids)} ({whose})"
        for each, whose in ((line, "this call"), (parent, "its parent"))
        if each and each.request_ids
    ]
    parts = []
    for name, section in line.sections.items():
        earlier = parent and parent.sections.get(name)
        state = ""
        if earlier and earlier.blocks != section.blocks:
            state = f", was {counted(earlier.blocks, 'block')}"
        elif earlier:
            state = ", unchanged" if earlier.digest == section.digest else f", was {earlier.digest}"
        parts.append(
            f"{name} ({counted(section.blocks, 'block')}, {section.size:,} bytes, hash {section.digest}{state})"
        )
    told = {
        "Provider": call.provider,
        "Model": call.model,
        "SDK": line.client or "not logged",
        "Request ids": "; ".join(ids) or "not logged",
        "Time": call.started_unix_s is not None and figures.moment(call.started_unix_s),
        "Prompt": "; ".join(parts),
    }
    return (Fact(label, text) for label, text in told.items() if text)


def _turns(selection: Selection, call: CallReport) -> list[Turn]:
    near = [each for each in selection.diagnosed.sessions[call.session] if abs(each.turn - call.turn) <= _TURNS_AROUND]
    parent = selection.diagnosed.reports.get(call.parent or "")
    return [
        Turn(
            [
                str(each.turn) if each.session == call.session else selection.censor.call_id(each.id),
                figures.verdict(each).text,
                *map(figures.number, (each.input_tokens, each.read_tokens, each.written_tokens)),
                gap_cell(each).text,
                figures.usd(each.cost_usd),
                lost_cell(each.lost_usd, each.lost_tokens).text,
                cause.code if (cause := each.main_cause) else "",
            ],
            each is call,
        )
        for each in ([parent] if parent and all(parent is not each for each in near) else []) + near
    ]


def _bars(calls: Sequence[CallReport]) -> tuple[list[Bar], str]:
    """In a long session, a bar is the call that lost most among its neighbours."""
    step, one_session = -(-len(calls) // _MAX_BARS), len({call.session for call in calls}) == 1
    bars = []
    for start in range(0, len(calls), step):
        number, call = max(enumerate(calls[start : start + step], start + 1), key=lambda each: each[1].lost_tokens or 0)
        read, written = call.read_tokens or 0, call.written_tokens or 0
        rest = max((call.input_tokens or 0) - read - written, 0)
        number = call.turn if one_session else number
        bars.append(Bar(number=number, read=read, written=written, uncached=rest, missed=call.missed))
    unit = "turn" if one_session else "call"
    return bars, unit if step == 1 else f"{unit} (the costliest of every {step:,})"
