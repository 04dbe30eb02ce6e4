"""What a bug report says, in order. Markdown and HTML only draw it."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from replay.diagnosis.bundle import BundledCall
from replay.diagnosis.comparison import Hunk
from replay.diagnosis.results import CallReport, Cause, Finding
from replay.export.extract import Extract
from replay.export.trimming import shows
from replay.report import figures, why_text
from replay.report.diff_layout import Look, Row, hunk_rows
from replay.report.lines import Span, as_text
from replay.report.listings import gap_cell, lost_cell
from replay.wording import counted

USAGE_HEADER = ("turn", "verdict", "input", "read", "written", "gap", "cost", "lost", "cause")
FIGURE_COLUMNS = range(2, 8)

_AROUND = 2
_MAX_ROWS = 60
_MAX_BARS = 120


class Fact(Struct):
    label: str
    text: str


class Turn(Struct):
    cells: list[str]
    is_subject: bool


class Section(Struct):
    """One finding, or a call that has none."""

    label: str
    summary: str
    hunks: list[Hunk]
    rows: list[Row]
    cost_and_fix: list[Fact]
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


def document_of(extract: Extract) -> Document:
    diagnosis = extract.diagnosis
    findings = list(filter(why_text.is_worth_telling, extract.findings))
    sections, described = list[Section](), set[str]()
    for finding in findings:
        sections.append(
            _section(extract, extract.diagnosed.reports[finding.example], finding, finding.example in described)
        )
        described.add(finding.example)
    # The headline quotes the id of a lone call, and the error of the last.
    quoted = extract.entries[extract.plain_call.id].report
    calls = [quoted if call is extract.plain_call else call for call in diagnosis.calls]
    all_failed = diagnosis.totals.errors == diagnosis.totals.calls
    headline = as_text(why_text.headline(replace(diagnosis, calls=[quoted] if all_failed else calls))).splitlines()
    total = sum(map(why_text.is_worth_telling, diagnosis.findings))
    more = f", and {counted(total - 1, 'more finding')}" if total > 1 else ""
    title = f"{sections[0].label}: {sections[0].summary}{more}" if sections else headline.pop(0)
    return Document(
        title,
        headline,
        sections or [_section(extract, extract.plain_call, None)],
        total,
        *_bars(_surroundings(extract, diagnosis.calls[0]) if diagnosis.totals.sessions == 1 else diagnosis.calls),
        extract.notes(),
    )


def _section(extract: Extract, original: CallReport, finding: Finding | None, described: bool = False) -> Section:
    """A call that an earlier section has `described` does not have its facts and turns repeated."""
    entry, parent = extract.entries[original.id], extract.entries.get(original.parent or "")
    call, turns = entry.report, _turns(extract, original)
    if finding is None:
        facts = [Fact("Verdict", f"{call.verdict}: {why_text.reading(call)}"), *_facts(entry, parent)]
        return Section(call.verdict, call.id, [], [], [], facts, turns)
    cause = extract.masked_finding(finding).cause_in(call)
    hunks = _hunks(entry, cause)
    rows = list(islice((row for hunk in hunks for row in hunk_rows(hunk, Look())), _MAX_ROWS + 1))
    if len(rows) > _MAX_ROWS:
        rows[-1] = Row("fold", [Span("⋯ more lines", "dim")])
    notes = dict.fromkeys([*why_text.evidence_notes(call, cause), *call.notes])
    facts = [
        Fact("Verdict", f"{call.verdict}, {cause.evidence}"),
        Fact("Where", f"{call.id} {why_text.place(call, cause)}"),
        *(Fact("Evidence", note) for note in notes),
        *(() if described else _facts(entry, parent)),
    ]
    closing = [Fact("Cost", why_text.finding_cost(finding, extract.diagnosed.reports)), Fact("Fix", cause.fix)]
    label = f"{why_text.severity(call, cause)[0]}[{cause.code}]"
    return Section(label, cause.summary, hunks, rows, closing, facts, [] if described else turns)


def _hunks(entry: BundledCall, cause: Cause) -> list[Hunk]:
    hunks = [hunk for hunk in entry.comparison.hunks if shows(hunk, cause)] if entry.comparison else []
    if (excerpt := cause.excerpt) and not any(hunk.before or hunk.after for hunk in hunks):
        before, after = (excerpt.lead + changed + excerpt.trail for changed in (excerpt.removed, excerpt.added))
        return [Hunk("edited", cause.path, "value", before, after, first_line=cause.text_line or 1)]
    return hunks[:4]


def _facts(entry: BundledCall, parent: BundledCall | None) -> Iterator[Fact]:
    call = entry.report
    ids = [
        f"{', '.join(each.request_ids)} ({whose})"
        for each, whose in ((entry, "this call"), (parent, "its parent"))
        if each and each.request_ids
    ]
    parts = []
    for name, extent in entry.sections.items():
        earlier = parent and parent.sections.get(name)
        state = ""
        if earlier and earlier.blocks != extent.blocks:
            state = f", was {counted(earlier.blocks, 'block')}"
        elif earlier:
            state = ", unchanged" if earlier.digest == extent.digest else f", was {earlier.digest}"
        parts.append(f"{name} ({counted(extent.blocks, 'block')}, {extent.size:,} bytes, hash {extent.digest}{state})")
    told = {
        "Provider": call.provider,
        "Model": call.model,
        "SDK": entry.client or "not logged",
        "Request ids": "; ".join(ids) or "not logged",
        "Time": call.started_unix_s is not None and figures.moment(call.started_unix_s),
        "Prompt": "; ".join(parts),
    }
    return (Fact(label, text) for label, text in told.items() if text)


def _surroundings(extract: Extract, call: CallReport) -> list[CallReport]:
    return extract.diagnosed.sessions[call.session]


def _turns(extract: Extract, call: CallReport) -> list[Turn]:
    near = [each for each in _surroundings(extract, call) if abs(each.turn - call.turn) <= _AROUND]
    parent = extract.diagnosed.reports.get(call.parent or "")
    return [
        Turn(
            [
                str(each.turn) if each.session == call.session else extract.censor.call_id(each.id),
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
        bars.append(Bar(call.turn if one_session else number, read, written, rest, call.missed))
    unit = "turn" if one_session else "call"
    return bars, unit if step == 1 else f"{unit} (the costliest of every {step:,})"
