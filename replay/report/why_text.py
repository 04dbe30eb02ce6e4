"""A diagnosis, told like a compiler's errors: the cause, the place, the characters, the cost, the fix."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from replay.analysis.diffing.texts import Excerpt
from replay.causes.catalog import kind_of
from replay.diagnosis.results import CallReport, Cause, Diagnosis, Finding, ReleaseSummary
from replay.report import figures
from replay.report.headline import CATEGORY_WORDS, headline
from replay.report.lines import (
    Line,
    Span,
    Style,
    cells,
    label,
    looks_alike,
    paragraph,
    spelled_out,
    split_at,
    table,
    visible,
)
from replay.report.source_text import source_facts
from replay.report.spending_text import leading_change, spending_lines
from replay.wording import brief, counted, listed

DiffCommand = Callable[[CallReport], str]

FIRST_DIFFERENCE = Span(" first difference", "dim")
RELEASE_FIGURES = ("calls", "per call", "reuse")
_MARGIN = 5  # "   - "


def why_lines(
    diagnosis: Diagnosis,
    reports: Mapping[str, CallReport],
    diff_command: DiffCommand,
    width: int | None = None,
    most: int | None = None,
    target: str = "",
) -> list[Line]:
    """With `most`, only so many findings that cost something are shown, and those that cost nothing are folded.

    `target` is what a command that a fix suggests must name.
    """
    findings = [finding for finding in diagnosis.findings if is_worth_telling(finding)]
    lines, smaller, free = _opening(diagnosis, width), list[Finding](), list[Finding]()
    for rank, finding in enumerate(findings):
        call, kind = reports[finding.example], kind_of(finding.code)
        is_free = not (finding.lost_tokens or finding.avoidable_tokens)
        is_urgent = kind.check in ("unsafe", "leak") or call.verdict == "error"
        if most is not None and not is_urgent and (is_free or rank >= most):
            (free if is_free else smaller).append(finding)
            continue
        finding = replace(
            finding, fix=finding.fix.replace("`replay whatif ", f"`replay whatif {target}".rstrip() + " ")
        )
        lines += [[], *finding_lines(finding, reports, width, len(diagnosis.totals.lost_by_category) > 1)]
        more = f"{diff_command(call)}  ·  " if call.parent and kind.is_edit and call.request_logged else ""
        lines.append([label("more"), Span(visible(f"{more}replay explain {finding.code}"), "dim")])
    if smaller or free:
        lines += [[], *paragraph([], _left_out(smaller, free), width, "dim")]
    if diagnosis.releases:
        lines += [[], *_release_table(diagnosis.releases)]
    for note in diagnosis.notes:
        lines += [*([[]] if findings else []), *paragraph([Span("note: ", "dim")], note, width)]
    return lines


def _opening(diagnosis: Diagnosis, width: int | None) -> list[Line]:
    """The totals and the chart, whichever is the answer first."""
    totals, spending = headline(diagnosis, width), diagnosis.spending
    if spending is None:
        return totals
    leads = leading_change(spending, diagnosis.totals) is not None
    chart = spending_lines(spending, width, leads=leads)
    return [*chart, [], *totals] if leads else [*totals, [], *chart]


def is_worth_telling(finding: Finding) -> bool:
    """Not if it only says that a prompt is never cached, as a short one is, and no token was lost by that."""
    return bool(finding.lost_tokens) or kind_of(finding.code).check != "never-cached"


def _left_out(smaller: list[Finding], free: list[Finding]) -> str:
    told = []
    if smaller:
        tokens = sum(finding.lost_tokens + finding.avoidable_tokens for finding in smaller)
        told.append(f"{counted(len(smaller), 'smaller finding')} ({tokens:,} tokens)")
    if free:
        codes = listed(list(dict.fromkeys(finding.code for finding in free)))
        told.append(f"{counted(len(free), 'finding')} that cost nothing yet ({codes})")
    return f"{', and '.join(told)}: add --all to see {'it' if len(smaller + free) == 1 else 'them'}."


def finding_lines(
    finding: Finding, reports: Mapping[str, CallReport], width: int | None, with_category: bool = False
) -> list[Line]:
    call = reports[finding.example]
    cause, cost = finding.cause_in(call), finding_cost(finding, reports, with_category)
    lines = [*cause_lines(call, cause, width), *source_lines(finding, width), *paragraph([label("cost")], cost, width)]
    for note in (*evidence_notes(call, cause), *_pattern_notes(finding, reports[finding.calls[0]])):
        lines += paragraph([label("note")], note, width)
    saving = saving_words(finding.avoidable_usd) if finding.lost_tokens else ""
    return lines + paragraph([label("fix", "good")], finding.fix + saving, width)


def source_lines(finding: Finding, width: int | None) -> list[Line]:
    lines: list[Line] = []
    for word, where, more in source_facts(finding):
        line = [label(word), Span(visible(where), "path"), Span(visible(more))]
        if width and sum(cells(span.text) for span in line) > width:
            lines += [line[:2], *paragraph([Span(" " * cells(line[0].text))], more.lstrip(",; "), width)]
        else:
            lines.append(line)
    return lines


def saving_words(usd: float | None) -> str:
    """For the fix of a loss, where that undoes only a part of it."""
    return f"; that would have saved about {figures.usd(usd)}" if usd else ""


def cause_lines(call: CallReport, cause: Cause, width: int | None) -> list[Line]:
    """The headline, the place and the changed characters."""
    lines = paragraph(cause_label(call, cause), cause.summary, width, "bold")
    lines.append([Span("  --> ", "dim"), Span(visible(call.id), "path"), Span(visible(f"  {place(call, cause)}"))])
    return lines + (excerpt_lines(cause.excerpt, width) if cause.excerpt else [])


def cause_label(call: CallReport, cause: Cause) -> Line:
    """Such as `miss[expired]: `."""
    word, style = severity(call, cause)
    return [Span(f"{word}[{cause.code}]", style), Span(": ")]


def severity(call: CallReport, cause: Cause) -> tuple[str, Style]:
    if cause.role == "advice":
        return "warning" if kind_of(cause.code).check in ("unsafe", "leak") else "advice", "warn"
    if call.verdict == "error":
        return "error", "bad"
    return (call.verdict, "bad") if cause.role == "counted" else ("also", "warn")


def place(call: CallReport, cause: Cause) -> str:
    where = cause.path + (f", line {cause.text_line}" if cause.text_line else "")
    if call.parent is None or not kind_of(cause.code).concerns_parent:
        return where
    return f"{where} (against {call.name_of(call.parent)})".lstrip()


def excerpt_lines(excerpt: Excerpt, width: int | None) -> list[Line]:
    """The change, with as much of the text around it as fits."""
    alike = looks_alike(excerpt.removed, excerpt.added)
    removed, added = (spelled_out(text, code_points=alike) for text in (excerpt.removed, excerpt.added))
    lead, trail = visible(excerpt.lead), visible(excerpt.trail)
    room = (width or 10_000) - _MARGIN
    while len(lead) > 12 and cells(lead) + min(max(cells(removed), cells(added)) + 18, room - 12) > room:
        lead = "…" + lead[3:]
    lines: list[Line] = []
    sides: list[tuple[str, str, Style, Style]] = [
        ("-", removed, "removed", "removed-word"),
        ("+", added, "added", "added-word"),
    ]
    for sign, changed, style, emphasis in sides:
        if changed or lead or trail:
            shown, cut = split_at(changed, room - cells(lead) - 1)
            rest, cut_rest = split_at(trail, room - cells(lead + shown) - 1)
            emphasised = Span(shown, emphasis if lead or trail else style)
            lines.append(
                [Span(f"   {sign} {lead}", style), emphasised, Span(rest + ("…" if cut or cut_rest else ""), style)]
            )
    if lead or trail:
        carets = "^" * max(min(cells(added), room - cells(lead) - 17, 40), 1)
        lines.append([Span(" " * (_MARGIN + cells(lead))), Span(carets, "warn"), FIRST_DIFFERENCE])
    return lines


def finding_cost(finding: Finding, reports: Mapping[str, CallReport], with_category: bool = False) -> str:
    """Its category is worth telling where the headline has several."""
    calls = partial(map, reports.__getitem__, finding.calls)  # They may be too many to hold.
    total = len(finding.calls) + finding.calls_left_out
    if finding.sessions > 1:
        since = f", since {figures.moment(finding.began_unix_s)}" if finding.began_unix_s is not None else ""
        reach = f"{counted(total, 'call')} in {finding.sessions:,} sessions{since}"
    else:
        turns = figures.turn_ranges([call.turn for call in calls()]) + (" and more" if finding.calls_left_out else "")
        reach = f"turn {turns}" if total == 1 else f"{total:,} calls (turns {turns})"
    if finding.lost_tokens:
        about = "about " if finding.estimated else ""
        tokens = f"{finding.lost_tokens:,} tokens"
        amount = f"{figures.usd(finding.lost_usd)} ({tokens})" if finding.lost_usd else tokens
        about = "" if amount.startswith("<") else about
        return f"{about}{amount} on {reach}" + (f"; {CATEGORY_WORDS[finding.category]}" if with_category else "")
    if finding.avoidable_tokens:  # They could have been read, or need not have been written.
        tokens = f"{finding.avoidable_tokens:,} tokens"
        if finding.avoidable_usd:
            return f"the fix would have saved about {figures.usd(finding.avoidable_usd)} on {tokens} in {reach}"
        return f"the fix would have made about {tokens} cheaper in {reach}"
    if all(call.verdict == "error" for call in calls()):
        return f"{reach} failed"
    if finding.role == "hidden" and any(call.lost_tokens for call in calls()):
        return f"nothing yet on {reach}: another cause strikes first, and fixing it uncovers this one"
    return f"no tokens; it affects {reach}" if finding.role == "advice" else f"nothing yet on {reach}"


def reading(call: CallReport) -> str:
    """What the provider reported, apart from what we infer."""
    if call.verdict == "error":
        return brief(call.error or "the provider refuses such a request", 300)
    if call.verdict == "local":
        return "no provider was called, so this turn is not in the hit rate"
    if call.is_lookup:
        return "the response cache missed, and no call to a provider was recorded for it"
    if call.read_tokens is None:
        return "the reply reports no cached tokens, so this is predicted from the provider's rules"
    expected = f"about {call.expected_tokens:,}" if call.estimated else figures.number(call.expected_tokens)
    shortfall = f", of {expected} it could have" if call.lost_tokens else ""
    if call.lost_tokens and call.read_tokens > (first := (call.expected_tokens or 0) - call.lost_tokens):
        return f"the provider's first pass read about {first:,} tokens from its cache{shortfall}"
    return f"the provider read {counted(call.read_tokens, 'token')} from its cache{shortfall}"


def second_opinion(call: CallReport) -> str | None:
    if call.provider_reason is None:
        return None
    stance = {True: ", which agrees", False: ", which disagrees with this diagnosis", None: ""}[call.provider_agrees]
    return f"the provider's own diagnosis is {brief(call.provider_reason)}{stance}"


def evidence_notes(call: CallReport, cause: Cause) -> list[str]:
    if cause.role == "advice" and cause.evidence == "suspected":
        return ["this is only suspected: the log cannot prove it"]
    if cause.role != "counted":
        return [reading(call)] if call.verdict == "error" else []
    is_suspect = cause.evidence == "suspected" and cause.category != "unknown"
    doubt = "; that this is the cause is only suspected" if is_suspect else ""
    return [reading(call) + doubt, *filter(None, [second_opinion(call), _rest_of_handoff(call, cause)]), *call.notes]


def _rest_of_handoff(call: CallReport, cause: Cause) -> str:
    others = dict.fromkeys(each.code for each in call.causes if each.handoff and each.code != cause.code)
    return f"the hand-off also brings {listed(list(others))}" if cause.handoff and others else ""


def _pattern_notes(finding: Finding, call: CallReport) -> list[str]:
    if finding.follows == "release":
        return [f"it came with release {call.release}, and only hits calls whose parent ran in another release"]
    if finding.follows == "process":
        return ["it only happens when another worker process takes over, so each process builds this part its own way"]
    return []


def _release_table(releases: list[ReleaseSummary]) -> list[Line]:
    rows = [{title: Span(visible(cell)) for title, cell in release_cells(each).items()} for each in releases]
    return table(rows, right=RELEASE_FIGURES)


def release_cells(release: ReleaseSummary) -> dict[str, str]:
    return {
        "release": release.release,
        "from (UTC)": figures.clock(release.started_unix_s, "%b %d %H:%M"),
        "to": figures.clock(release.last_unix_s, "%b %d %H:%M"),
        "calls": f"{release.calls:,}",
        "per call": figures.usd(release.cost_per_call_usd),
        "reuse": figures.percent(release.reuse_rate),
        "first changed block": release.first_changed_block or "",
    }
