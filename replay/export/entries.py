"""Makes a bundle's entries: the sender's verdicts and figures, with words that are safe to show.

Summaries and excerpts quote text that was cut before anything masked it. So the calls are masked whole and diagnosed
again, and each quotation comes from that twin. Masking can change a diagnosis, so nothing else does.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from replay.analysis.diffing.texts import excerpt_of
from replay.analysis.stages import JudgedCall
from replay.diagnosis.bundle import Entry, Extent
from replay.diagnosis.comparison import Comparison, compare
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Cause
from replay.export.censor import Censor
from replay.export.trimming import masked_kind, shows, trimmed
from replay.loading import new_engine
from replay.providers.headers import REQUEST_ID_HEADERS
from replay.report.explanations import EXPLANATIONS

_OUR_OWN_WORDS = frozenset({"id", "session", "parent", "source", "relation", "verdict", "evidence", "worker", "error"})
_MAX_MARKERS = 16


def with_histories(diagnosed: DiagnosedLog, names: Sequence[str]) -> list[JudgedCall]:
    """The payloads of these calls, and of those whose history the server holds for them, in order of start."""
    found: set[JudgedCall] = set()
    for name in names:
        node = diagnosed.nodes.get(name)
        while node and node not in found:
            found.add(node)
            node = node.held_from
    return sorted(found, key=lambda node: node.order)


class EntryMaker:
    def __init__(self, diagnosed: DiagnosedLog, nodes: Sequence[JudgedCall], censor: Censor) -> None:
        self._case = diagnosed
        self._censor = censor
        engine = new_engine()
        self._twins = {node.report.id: engine.add(censor.call(node.call)) for node in nodes}

    def entry(self, call: CallReport, *, chosen: bool) -> Entry:
        picture = self._case.picture(call.id)
        entry = Entry(self._report(call), replace(picture, markers=picture.markers[-_MAX_MARKERS:]), chosen=chosen)
        whole = self._comparison(call) if chosen else None
        entry.report.causes = [self._cause(cause, call, whole) for cause in call.causes]
        if whole:
            for hunk in whole.hunks:
                if any(shows(hunk, cause) for cause in entry.report.causes):
                    hunk.before, hunk.after = self._censor.again(hunk.before), self._censor.again(hunk.after)
            entry.report.notes += dict.fromkeys(_masked_changes(whole, entry.report.causes))
            entry.comparison = trimmed(whole, entry.report.causes, self._censor.hidden)
            entry.comparison.before, entry.comparison.after = whole.before and entry.report.parent, entry.report.id
        if node := self._case.nodes.get(call.id):
            entry.sections = self._sections(node)
            headers = node.call.headers
            entry.client = headers.get("user-agent", "")
            entry.request_ids = [*filter(None, (*map(headers.get, REQUEST_ID_HEADERS), node.reply.id))]
        else:
            held = self._case.entries[call.id]
            entry.sections = {
                name: replace(each, digest=self._digest(each.digest)) for name, each in held.sections.items()
            }
            entry.client, entry.request_ids = held.client, held.request_ids
        entry.client, entry.request_ids = self._censor.name(entry.client), [*map(self._censor.name, entry.request_ids)]
        return entry

    def _report(self, call: CallReport) -> CallReport:
        censor = self._censor
        names = {
            field: censor.name(value)
            for field, value in asdict(call).items()
            if isinstance(value, str) and field not in _OUR_OWN_WORDS
        }
        host, _, process = (call.worker or "").rpartition("/")
        return replace(
            call,
            id=censor.call_id(call.id),
            session=censor.name(call.session),
            parent=call.parent and censor.call_id(call.parent),
            source="",
            line=None,
            worker=call.worker and f"{censor.stand_in('host', host)}/{process}",
            error=call.error and self._error(call.error),
            notes=list(map(censor.words, call.notes)),
            **names,
        )

    def _error(self, error: str) -> str:
        if not self._censor.hides:
            return self._censor.words(error)
        status = re.match(r"HTTP \d+(?:: |$)|", error)  # The provider's message may quote the prompt.
        end = status.end() if status else 0
        return error[:end] + self._censor.hidden(error[end:])

    def _comparison(self, call: CallReport) -> Comparison | None:
        if call.id in self._twins and (
            call.parent is None or call.parent in self._twins or call.id not in self._case.entries
        ):
            twin, parent = self._twins[call.id], self._twins.get(call.parent or "")
            found, twin.parent = twin.parent, parent
            comparison = compare(parent, twin)
            twin.parent = found
            return comparison
        censor, held = self._censor, self._case.entries[call.id].comparison
        mask = censor.hidden if censor.hides else censor.text
        hunks = [
            replace(
                hunk,
                path=censor.path(hunk.path),
                title="block" if censor.hides else censor.words(hunk.title),
                before=mask(hunk.before),
                after=mask(hunk.after),
            )
            for hunk in (held.hunks if held else ())
        ]
        return held and replace(held, hunks=hunks)

    def _cause(self, cause: Cause, call: CallReport, whole: Comparison | None) -> Cause:
        censor = self._censor
        safe = replace(
            cause,
            path=censor.path(cause.path),
            place=self._place(cause),
            variant=cause.variant and int(censor.key.digest(str(cause.variant), 4), 16),
            excerpt=None,
        )
        twin = self._twin_of(safe, call)
        if twin and twin.code == cause.code and "[redacted:" in safe.path:
            safe.path = twin.path  # A masked name is spelled in brackets.
        if not censor.hides and "…" not in cause.summary + cause.fix:
            safe.summary, safe.fix = censor.words(cause.summary), censor.words(cause.fix)
        elif twin and twin.code == cause.code:
            safe.summary, safe.fix = twin.summary, twin.fix
        else:
            title = EXPLANATIONS[cause.code].title if cause.code in EXPLANATIONS else "The cause has no explanation."
            safe.summary, safe.fix = title[0].lower() + title[1:-1], f"see `replay explain {cause.code}`"
        if cause.excerpt and whole:
            changed = (hunk for hunk in whole.hunks if shows(hunk, safe) and hunk.before != hunk.after)
            safe.excerpt = twin.excerpt if twin else next((excerpt_of(h.before, h.after) for h in changed), None)
        return safe

    def _twin_of(self, cause: Cause, call: CallReport) -> Cause | None:
        node = self._twins.get(call.id)
        if node is None or node.parent is not self._twins.get(call.parent or ""):
            return None

        def likeness(other: Cause) -> tuple[bool, bool]:
            return bool(cause.path) and other.path == cause.path, other.code == cause.code

        best = max(node.report.causes, key=likeness, default=None)
        return best if best and any(likeness(best)) else None

    def _place(self, cause: Cause) -> str:
        """It only groups causes, and may hold a tool's name or a few words of the prompt."""
        if cause.place == cause.path:
            return self._censor.path(cause.path)
        quotes = " " in cause.place and (self._censor.hides or cause.code == "volatile-value")
        return self._digest(cause.place) if quotes else self._censor.name(cause.place)

    def _sections(self, node: JudgedCall) -> dict[str, Extent]:
        prompt = node.prompt
        edges = (0, prompt.tools_end, prompt.history_start, len(prompt.keys))
        return {
            name: Extent(end - start, prompt.offsets[end] - prompt.offsets[start], self._digest(prompt.keys[start:end]))
            for name, start, end in zip(("tools", "system", "messages"), edges, edges[1:], strict=False)
            if end > start
        }

    def _digest(self, value: object) -> str:
        return self._censor.key.digest(str(value), 4)


def _masked_changes(whole: Comparison, causes: list[Cause]) -> Iterator[str]:
    for cause in causes:
        for hunk in whole.hunks:
            if shows(hunk, cause) and (kind := masked_kind(hunk)):
                yield f"the change at {cause.path} is inside a masked value ({kind}); its hash shows that it differs"
                break
