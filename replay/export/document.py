"""What a bug report says, in order. Markdown and HTML only draw it."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from replay.diagnosis.comparison import Hunk
from replay.diagnosis.groups import group_summaries, group_tally
from replay.diagnosis.results import CallReport, Cause, Finding, Totals
from replay.diagnosis.spending.results import Spending
from replay.export.bundle.lines import CallLine
from replay.export.landmarks import is_about_markers
from replay.export.selection import Selection
from replay.export.tables import Table, group_table, marker_table, release_table, savings_table, turn_table
from replay.export.trimming import shows
from replay.report import figures, why_text
from replay.report.diff_layout import Look, Row, hunk_rows
from replay.report.headline import headline as headline_lines
from replay.report.lines import Span, as_text
from replay.report.source_text import source_facts
from replay.report.spending_text import capitalised, change_facts, change_words, leading_change
from replay.rerun.whatif import savings
from replay.wording import counted

_MAX_ROWS = 60
_MAX_BARS = 120


class Fact(Struct):
    label: str
    text: str


class Section(Struct, kw_only=True):
    """One finding, or a call that has none."""

    label: str
    summary: str
    hunks: list[Hunk] = []
    rows: list[Row] = []
    cost_and_fix: list[Fact] = []
    markers: Table | None = None
    facts: list[Fact]
    turns: Table | None


class Bar(Struct):
    number: int
    read: int
    written: int
    uncached: int
    missed: bool


class Document(Struct):
    title: str
    headline: list[str]
    spending: Spending | None
    changes: list[Fact]
    tables: dict[str, Table]
    """By their headings. They follow `spending` if there is one, and else the sections."""
    sections: list[Section]
    has_headings: bool
    """A lone finding needs none, if it is the title."""
    findings: int
    """How many there are, shown or not."""
    bars: list[Bar]
    """Empty where `spending` says more."""
    bar_unit: str
    notes: list[str]


def document_of(selection: Selection) -> Document:
    diagnosis, sections, described = selection.diagnosis, list[Section](), set[str]()
    for finding in filter(why_text.is_worth_telling, selection.findings):
        sections.append(_finding_section(selection, finding, is_described=finding.example in described))
        described.add(finding.example)
    shown = selection.shown_call
    # The headline quotes the id of a lone call, or the error of one if all failed.
    quoted = (
        replace(diagnosis, calls=[selection.masked[shown.id].report])
        if shown and _quotes_a_call(diagnosis.totals)
        else diagnosis
    )
    headline = as_text(headline_lines(quoted)).splitlines()
    total = sum(map(why_text.is_worth_telling, diagnosis.findings))
    more = f" (and {counted(total - 1, 'more finding')})" if total > 1 else ""
    spending = selection.spending()
    if lead := leading_change(spending, diagnosis.totals):
        title = capitalised(change_words(lead).sentence).removesuffix(".")
    else:
        title = f"{sections[0].label}: {sections[0].summary}{more}" if sections else headline.pop()
    is_one_session = diagnosis.totals.sessions == 1
    bars, bar_unit = _bars(
        selection.diagnosed.sessions[diagnosis.calls[0].session] if is_one_session else diagnosis.calls
    )
    return Document(
        title=title,
        headline=headline,
        spending=spending,
        changes=[Fact(word.capitalize(), text) for word, text in change_facts(spending, leads=bool(lead))]
        if spending
        else [],
        tables={heading: table.without_empty_columns() for heading, table in _tables(selection)},
        sections=sections or ([_call_section(selection, shown)] if shown else []),
        has_headings=total != 1 or spending is not None,
        findings=total,
        bars=bars if is_one_session or not spending else [],
        bar_unit=bar_unit,
        notes=selection.notes(),
    )


def _quotes_a_call(totals: Totals) -> bool:
    return totals.calls in (1, totals.errors)


def _tables(selection: Selection) -> Iterator[tuple[str, Table]]:
    diagnosis = selection.diagnosis
    if releases := selection.releases():
        yield "Releases", release_table(releases)
    for by in ("agent", "model") if diagnosis.spending and len(diagnosis.calls) == diagnosis.totals.calls else ():
        if len(groups := group_summaries(by, [group_tally(by, diagnosis.calls)])) > 1:
            yield f"By {by}", group_table(by, groups, selection.censor)
    if len(diagnosis.calls) > 1 and (options := savings(selection.diagnosed, diagnosis.calls, diagnosis.findings)):
        yield "What each fix would have saved", savings_table(options, diagnosis.totals.lost_usd)


def _call_section(selection: Selection, unmasked: CallReport) -> Section:
    call = selection.masked[unmasked.id].report
    facts = [Fact("Verdict", f"{call.verdict}: {why_text.reading(call)}"), *_facts(selection, unmasked)]
    return Section(label=call.verdict, summary=call.id, facts=facts, turns=turn_table(selection, unmasked))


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
        markers=marker_table(line.landmarks, cause.path, has_parent=bool(call.parent))
        if line.landmarks and is_about_markers(cause)
        else None,
        cost_and_fix=[
            *sources,
            Fact("Cost", cost),
            Fact("Fix", cause.fix + (why_text.saving_words(finding.avoidable_usd) if finding.lost_tokens else "")),
        ],
        facts=[
            Fact("Verdict", f"{call.verdict}, {cause.evidence}"),
            Fact("Where", f"{call.id} {why_text.place(call, cause)}"),
            *(Fact("Evidence", note) for note in dict.fromkeys([*why_text.evidence_notes(call, cause), *call.notes])),
            *(() if is_described else _facts(selection, unmasked)),
        ],
        turns=None if is_described else turn_table(selection, unmasked),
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
        "Client": line.client or "not logged",
        "Request ids": "; ".join(ids) or "not logged",
        "Time": call.started_unix_s is not None and figures.moment(call.started_unix_s),
        "Prompt": "; ".join(parts),
    }
    return (Fact(label, text) for label, text in told.items() if text)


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
