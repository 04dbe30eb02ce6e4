"""Tables of sessions and turns, and the facts of one call."""

from collections.abc import Sequence

from replay.analysis.diffing.readable import readable
from replay.analysis.stages import JudgedCall
from replay.diagnosis.comparison import key_parts, title_of
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.notes import without_request
from replay.diagnosis.results import CallReport, Cause, Finding, GroupSummary, SessionSummary, Totals
from replay.model.call import Logged
from replay.model.headers import REQUEST_ID_HEADERS
from replay.model.location import path_text
from replay.model.lookup import CacheLookup
from replay.report import figures
from replay.report.lines import Line, Span, clipped, paragraph, table, visible
from replay.report.pictures import prefix_lines
from replay.report.why_text import cause_lines, reading, second_opinion
from replay.wording import brief, counted, duration


def session_cells(summary: SessionSummary) -> dict[str, Span]:
    return {
        "session": Span(visible(summary.session), "path"),
        "started": Span("" if summary.started_unix_s is None else figures.moment(summary.started_unix_s), "dim"),
        "turns": Span(f"{summary.totals.calls:,}"),
        **_totals_cells(summary.totals),
    }


def group_table(by: str, summaries: Sequence[GroupSummary]) -> list[Line]:
    rows = [group_cells(by, group) for group in summaries]
    return table(rows, right=rows[0].keys() - {by})


def group_cells(by: str, group: GroupSummary) -> dict[str, Span]:
    totals, priced = group.totals, group.totals.calls - group.totals.without_cost
    return {
        by: Span("(not logged)", "dim") if group.name is None else Span(visible(group.name), "path"),
        "calls": Span(f"{totals.calls:,}"),
        "per call": Span(figures.usd(totals.cost_usd and totals.cost_usd / (priced or 1))),
        **_totals_cells(totals),
    }


def _totals_cells(totals: Totals) -> dict[str, Span]:
    return {
        "hit": Span(figures.percent(totals.hit_rate)),
        "reuse": Span(figures.percent(totals.reuse_rate)),
        "misses": Span(f"{totals.misses:,}", "bad" if totals.misses else "dim"),
        "uncached": Span(f"{totals.uncached:,}" if totals.uncached else "", "warn"),
        "spent": Span(figures.usd(totals.cost_usd)),
        "lost": lost_cell(totals.lost_usd, totals.lost_tokens),
        "could save": saving_cell(totals),
    }


def turn_table(calls: Sequence[CallReport]) -> list[Line]:
    hidden = {} if len({call.lane for call in calls}) > 1 else {"lane": Span("")}
    right = ("turn", "input", "read", "written", "gap", "limiter", "latency", "cost", "lost", "could save")
    return table([turn_cells(call) | hidden for call in calls], right)


def turn_cells(call: CallReport) -> dict[str, Span]:
    return {
        "turn": Span(str(call.turn)),
        "lane": Span(visible(call.lane)),
        "verdict": figures.verdict(call),
        "input": Span(figures.number(call.input_tokens)),
        "read": Span(figures.number(call.read_tokens)),
        "written": Span("" if call.written_tokens is None else f"{call.written_tokens:,}"),
        "gap": gap_cell(call),
        "limiter": Span(_milliseconds(call.limiter_wait_ms), "dim"),
        "latency": Span(_milliseconds(call.latency_ms), "dim"),
        "cost": Span("" if call.cost_usd is None else figures.usd(call.cost_usd)),
        "lost": lost_cell(call.lost_usd, call.lost_tokens),
        "could save": saving_cell(call.best_advice),
        "cause": Span(cause.code if (cause := call.main_cause) else "", "" if call.lost_tokens else "dim"),
    }


def lost_cell(usd: float | None, tokens: int | None) -> Span:
    if not tokens:
        return Span("")
    return Span(f"{tokens:,} tok" if usd is None else figures.usd(usd), "bad")


def saving_cell(advice: Cause | Finding | Totals | None) -> Span:
    return Span(lost_cell(advice.avoidable_usd, advice.avoidable_tokens).text if advice else "", "warn")


def gap_cell(call: CallReport) -> Span:
    """With an exclamation mark where the pause outlasted the cache."""
    if call.gap_s is None:
        return Span("")
    too_long = call.lifetime_s is not None and call.gap_s > call.lifetime_s
    return Span(duration(call.gap_s) + "!", "warn") if too_long else Span(duration(call.gap_s), "dim")


def call_lines(diagnosed: DiagnosedLog, call: CallReport, width: int | None, table_width: int | None) -> list[Line]:
    """All that `replay show` prints. A call from a bundle may have no payload, and then no table."""
    result = diagnosed.results.get(call.id)
    lines = call_facts(call, result.logged if result else None, width)
    if not call.is_lookup:
        lines += [[], *prefix_lines(diagnosed.picture(call.id), min(width or 80, 80))]
    for cause in call.causes:
        lines += [[], *cause_lines(call, cause, width)]
    if result and result.logged.lacks_request:
        lines += [[], *paragraph([], f"There are no blocks: {without_request(result.logged)}.", width, "dim")]
    elif result:
        logged = result.logged
        parts = _key_table(logged) if isinstance(logged, CacheLookup) else _block_table(diagnosed.judged(call.id))
        lines += [[], *(clipped(line, table_width) if table_width else line for line in parts)]
    return lines


def call_facts(call: CallReport, logged: Logged | None, width: int | None) -> list[Line]:
    headers = logged.headers if logged else {}
    tokens = {"input": call.input_tokens, "read": call.read_tokens}
    tokens |= {"written": call.written_tokens, "output": call.output_tokens}
    relation = "continues" if call.relation == "continues" else "branches from"
    facts = {
        "model": " at ".join(filter(None, (call.model, call.provider))),
        "started": call.started_unix_s is not None and figures.moment(call.started_unix_s),
        "latency": _milliseconds(call.latency_ms),
        "limiter": _milliseconds(call.limiter_wait_ms),
        "lane": call.lane,
        "parent": call.parent and f"{call.parent}, which it {relation}",
        "tokens": ", ".join(f"{count:,} {name}" for name, count in tokens.items() if count is not None),
        "cost": call.cost_usd is not None and figures.usd(call.cost_usd),
        "lost": call.lost_tokens and f"{lost_cell(call.lost_usd, call.lost_tokens).text}: {reading(call)}",
        "provider": second_opinion(call),
        "error": call.error,
        "attempts": call.attempts > 1 and str(call.attempts),
        "worker": call.worker,
        "release": call.release,
        "request": next((headers[name] for name in REQUEST_ID_HEADERS if name in headers), None),
        "source": call.source + (f":{call.line}" if call.line else ""),
    }
    lines = [[Span(visible(call.id), "bold"), Span("  "), figures.verdict(call), Span(f" ({call.evidence})", "dim")]]
    for name, fact in facts.items():
        lines += paragraph([Span(f"{name:>9}: ", "dim")], str(fact), width) if fact else []
    return lines


def _block_table(judged: JudgedCall) -> list[Line]:
    """The prompt's blocks in render order, then the reply's."""
    prompt = judged.prompt
    marked = {marker.end - 1 for marker in prompt.markers}
    paths = [path_text(prompt.path(index)) for index in range(len(prompt.keys))] + ["reply"] * len(judged.reply.blocks)
    rows = [
        _block_cells(path, title_of(block), block.size, readable(block.value), is_marked=index in marked)
        for index, (path, block) in enumerate(zip(paths, (*prompt.blocks, *judged.reply.blocks), strict=True))
    ]
    legend = f"{counted(len(prompt.keys), 'block')}; ◆ is a cache marker; --raw prints the request."
    return [*table(rows, right=("size",)), [Span(legend, "dim")]]


def _key_table(lookup: CacheLookup) -> list[Line]:
    rows = [_block_cells(part.path, part.title, len(part.after), part.after) for part in key_parts(lookup)]
    legend = "This is the key of a look-up in the response cache, and no prompt was sent; --raw prints it."
    return [*table(rows, right=("size",)), [Span(legend, "dim")]]


def _block_cells(path: str, title: str, size: int, text: str, *, is_marked: bool = False) -> dict[str, Span]:
    return {
        "path": Span(visible(path), "path"),
        "": Span("◆" if is_marked else "", "warn"),
        "block": Span(visible(title)),
        "size": Span(f"{size:,}", "dim"),
        "starts with": Span(visible(brief(" ".join(text[:400].split()), 100)), "dim"),
    }


def _milliseconds(time: float | None) -> str:
    return "" if time is None else duration(time / 1000)
