"""Reads bundles. One may come from a stranger, so each line is checked, and skipped with a warning if it fails."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count

import msgspec
from msgspec.structs import asdict, replace

from replay.causes.catalog import kind_of
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Diagnosis, Finding, Totals
from replay.diagnosis.totals import by_category, totals_of
from replay.export.bundle.lines import CallLine, DiagnosisLine, HeaderLine, PayloadLine
from replay.ingest.intake import BundleFile, Intake, Problem
from replay.ingest.readers.base import cause_of
from replay.model.call import Call, Logged, session_of
from replay.model.jsontext import JsonObject, dig
from replay.model.lookup import CacheLookup
from replay.providers.registry import DIALECTS
from replay.store.pool import Pool

_LAST_MOMENT = 2**35


def read_bundles(intake: Intake) -> list["Bundle"]:
    """What is wrong with them is added to `intake.problems`."""
    return [bundle for file in intake.bundles for bundle in _bundles_in(file, intake)]


def _bundles_in(file: BundleFile, intake: Intake) -> list["Bundle"]:
    """Bundles may have been joined into one file. Then each further header starts the next."""
    import jsonlines

    bundles = [Bundle(file.source, intake)]
    # Its default parser may be orjson, which refuses lone surrogates.
    reader = jsonlines.Reader((text for _, text in file.lines), loads=json.loads)
    for number, _ in file.lines:
        try:
            record = reader.read(type=dict)
            if record["type"] == "bundle":
                header = msgspec.convert(record, HeaderLine, strict=False)
                if bundles[-1].header:
                    bundles.append(Bundle(file.source, intake))
                bundles[-1].header = header
            else:
                bundles[-1].take(record, number)
        except (ValueError, RecursionError) as error:
            intake.problems.append(Problem(file.source, number, cause_of(error)[:200]))
    for bundle in bundles:
        intake.problems += (Problem(file.source, None, flaw, skipped=False) for flaw in bundle.flaws())
    return bundles


class Bundle:
    """What the good lines of one bundle hold."""

    def __init__(self, source: str, intake: Intake) -> None:
        self.header: HeaderLine | None = None
        self.payloads: dict[str, Logged] = {}
        """By id. Their sessions and times are in the calls' reports."""
        self._calls: dict[str, CallLine] = {}
        self._call_lines = 0
        self._diagnosis: DiagnosisLine | None = None
        self._source = source
        self._pool = Pool(intake.interned)

    def take(self, record: JsonObject, number: int | None) -> None:
        """Raises ValueError for a damaged line."""
        self._call_lines += record["type"] == "call"
        _add_categories(record)
        line = msgspec.convert(record, DiagnosisLine | CallLine | PayloadLine, strict=False)
        if isinstance(line, PayloadLine):
            self.payloads[line.call] = self._unpacked(line, number)
            return
        _check_figures(msgspec.to_builtins(line))
        if isinstance(line, DiagnosisLine):
            self._diagnosis = line
            return
        self._check_call(line)
        line = replace(line, report=replace(line.report, source=self._source, line=number))
        self._calls[line.report.id] = line.with_parent_among(self._calls)  # Only earlier ones, so there is no cycle.

    def flaws(self) -> Iterator[str]:
        """Those that lie in no single line."""
        if self.header is None:
            yield "the bundle's first line, with its format, is missing"
        else:
            whole = min(self._call_lines, len(self.payloads)) if self.header.content == "full" else self._call_lines
            if whole < self.header.calls:
                yield f"the bundle is incomplete: {whole:,} of its {self.header.calls:,} calls are whole"
        if not self._backs_its_findings():
            yield "its findings name calls that it lacks, so they are worked out from the calls that it has"

    def chosen(self) -> list[CallReport]:
        return [line.report for line in self._calls.values() if line.chosen]

    def add_to(self, diagnosed: DiagnosedLog) -> None:
        """A session whose name is taken there gets a number: `chat~2`."""
        taken = set(diagnosed.sessions)

        def new_id(call_id: str) -> str:
            session, _, turn = call_id.rpartition(":")
            names = chain([session], (f"{session}~{number}" for number in count(2)))
            return f"{next(name for name in names if name not in taken)}:{turn}"

        calls = {sent_as: _renamed(line, new_id) for sent_as, line in self._calls.items()}
        for sent_as, line in calls.items():
            diagnosed.adopt(line, self.payloads.get(sent_as))
        if self._diagnosis and self._backs_its_findings():
            sent = Diagnosis(**asdict(self._diagnosis), calls=[line.report for line in calls.values() if line.chosen])
            estimated = {name for name, line in self._calls.items() if line.report.estimated}
            findings = [
                replace(
                    each,
                    calls=list(map(new_id, each.calls)),
                    example=new_id(each.example),
                    estimated=each.estimated or not estimated.isdisjoint(each.calls),  # Older bundles lack it.
                )
                for each in sent.findings
            ]
            diagnosed.adopted_diagnoses.append(replace(sent, findings=findings, totals=_completed_totals(sent)))

    def _check_call(self, line: CallLine) -> None:
        report, picture = line.report, line.picture
        if report.id != f"{report.session}:{report.turn}" or report.turn < 1:
            raise ValueError("the call's id is not its session and its turn")
        if report.id in self._calls:
            raise ValueError("the call is in the bundle twice")
        shares = (picture.tools_end, picture.system_end, picture.read, picture.first_change, *picture.markers)
        if not all(0 <= (share or 0) <= 1 for share in shares):
            raise ValueError("a place in its picture is not between 0 and 1")

    def _backs_its_findings(self) -> bool:
        def is_backed(finding: Finding) -> bool:
            hit = map(self._calls.get, finding.calls)
            return finding.example in finding.calls and all(
                line and any(map(finding.is_about, line.report.causes)) for line in hit
            )

        return self._diagnosis is None or all(map(is_backed, self._diagnosis.findings))

    def _unpacked(self, line: PayloadLine, number: int | None) -> Logged:
        make: Callable[..., Logged]
        if line.outcome.lookup:
            make = partial(CacheLookup, result=line.outcome.lookup)
        elif dialect := next((each for each in DIALECTS if each.name == line.dialect), None):
            make = partial(Call, dialect=dialect)
        else:
            raise ValueError(f"this release does not know the API {line.dialect[:40]!r}")
        self._pool.add_from(line.first, (piece.encode(errors="surrogateescape") for piece in line.pieces))
        request = self._pool.body(line.request)
        request.damaged |= line.damaged
        return make(
            session="",
            request=request,
            reply=self._pool.body(line.reply) if line.reply else None,
            envelope=line.envelope,
            outcome=line.outcome,
            origin=line.origin,
            source=self._source,
            line=number,
            visible=line.visible,
        )


def _add_categories(record: JsonObject) -> None:
    """An early bundle has none, so each finding and cause gets that of its code."""
    for items in (record.get("findings"), dig(record, "report.causes")):
        for item in items if type(items) is list else ():
            if type(item) is dict:
                item.setdefault("category", kind_of(str(item.get("code"))).category)


def _completed_totals(sent: Diagnosis) -> Totals:
    """An early bundle's totals have no split and no saving, and count `uncached` calls as misses."""
    totals = sent.totals
    if totals.lost_by_category or totals.avoidable_tokens:
        return totals
    if len(sent.calls) == totals.calls:
        own = totals_of(sent.calls)
        misses, uncached, tokens, usd = own.misses, own.uncached, own.avoidable_tokens, own.avoidable_usd
    else:  # Only the findings cover all calls. Their savings may overlap, so the largest stands for all.
        never = (each for each in sent.findings if each.lost_tokens and kind_of(each.code).check == "never-cached")
        uncached = min(sum(len(each.calls) + each.calls_left_out for each in never), totals.misses)
        misses = totals.misses - uncached
        savings = ((each.avoidable_tokens, each.avoidable_usd) for each in sent.findings)
        tokens, usd = max(savings, key=lambda saving: (saving[1] or 0, saving[0]), default=(0, None))
    return replace(
        totals,
        misses=misses,
        uncached=uncached,
        lost_by_category=by_category((each.category, each) for each in sent.findings),
        avoidable_tokens=tokens,
        avoidable_usd=usd,
    )


def _renamed(line: CallLine, new_id: Callable[[str], str]) -> CallLine:
    report, comparison, own = line.report, line.comparison, new_id(line.report.id)
    report = replace(report, id=own, session=session_of(own), parent=report.parent and new_id(report.parent))
    comparison = comparison and replace(comparison, before=comparison.before and new_id(comparison.before), after=own)
    return replace(line, report=report, comparison=comparison)


def _check_figures(value: object, field: str = "") -> None:
    """Every number must be one that can be added up, and printed as a count or a date."""
    if isinstance(value, (int, float)):
        low = 0 if field.endswith(("_tokens", "_unix_s")) else -(2**53)
        if not low <= value < (_LAST_MOMENT if field.endswith("_unix_s") else 2**53):
            raise ValueError(f"{field} is out of range")
    elif isinstance(value, dict):
        for name, child in value.items():
            _check_figures(child, name)
    elif isinstance(value, (list, tuple)):
        for child in value:
            _check_figures(child, field)
