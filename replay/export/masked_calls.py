"""Makes each call's line of a bundle: the sender's verdict and figures, with all names and texts masked."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from replay.analysis.cause import DetectedCause
from replay.analysis.pair import Pair
from replay.analysis.parsing import with_call
from replay.analysis.stages import JudgedCall
from replay.diagnosis.comparison import Comparison, Hunk, compare, on_one_path
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Cause
from replay.diagnosis.stream import Result
from replay.export.bundle.lines import CallLine, Landmark, SectionSize
from replay.export.censor import Censor
from replay.export.client import client_of
from replay.export.landmarks import landmarks
from replay.export.masked_causes import excerpt_again, masked_cause
from replay.export.trimming import notes_on_masked_changes, shows, trimmed
from replay.model.headers import REQUEST_ID_HEADERS
from replay.model.location import path_text

# Any other text in a report is masked as a name, so that a new field is safe from the start.
_NOT_NAMES = frozenset({"id", "parent", "source", "relation", "verdict", "evidence", "worker", "error", "tenant"})
_MAX_MARKERS = 16


class CallMasker:
    """`results` are the calls whose text it may quote, in order of start."""

    def __init__(self, diagnosed: DiagnosedLog, results: Sequence[Result], censor: Censor) -> None:
        self._diagnosed = diagnosed
        self._censor = censor
        self._masked: dict[str, JudgedCall] = {}
        for judged in (result.judged for result in results if result.judged):
            held_from = judged.held_from and self._masked[judged.held_from.id]
            self._masked[judged.id] = with_call(judged, censor.call(judged.call), held_from)

    def line(self, call: CallReport, *, chosen: bool) -> CallLine:
        """A call that is not `chosen` is only there as another's parent, so none of its text is quoted."""
        censor, picture = self._censor, self._diagnosed.picture(call.id)
        comparison = self._comparison(call) if chosen else None
        causes = list(self._causes(call, comparison))
        notes = list(map(censor.sentence, call.notes))
        if comparison:
            hunks = [self._checked_again(hunk, causes) for hunk in comparison.hunks]
            notes += notes_on_masked_changes(hunks, causes)
            comparison = replace(
                comparison,
                before=comparison.before and call.parent and censor.call_id(call.parent),
                after=censor.call_id(call.id),
                hunks=trimmed(hunks, causes, censor.hidden),
            )
        sections, client, request_ids = self._about_payload(call.id)
        return CallLine(
            report=replace(self._report(call), causes=causes, notes=notes),
            picture=replace(picture, markers=picture.markers[-_MAX_MARKERS:]),
            comparison=comparison,
            chosen=chosen,
            sections={name: replace(each, digest=censor.digest(each.digest)) for name, each in sections.items()},
            client=censor.name(client),
            request_ids=list(map(censor.name, request_ids)),
            landmarks=self._landmarks(call) if chosen else [],
        )

    def _landmarks(self, call: CallReport) -> list[Landmark]:
        censor, adopted = self._censor, self._diagnosed.bundled.get(call.id)
        if call.id in self._masked:
            return landmarks(self._masked[call.id], self._masked.get(call.parent or ""), call.causes, censor)
        sent = adopted.landmarks if isinstance(adopted, CallLine) else []
        return [replace(each, path=censor.path(each.path), title=censor.title(each.title)) for each in sent]

    def _report(self, call: CallReport) -> CallReport:
        censor = self._censor
        names = {
            field: censor.name(value)
            for field, value in asdict(call).items()
            if isinstance(value, str) and field not in _NOT_NAMES
        }
        host, _, process = (call.worker or "").rpartition("/")
        return replace(
            call,
            id=censor.call_id(call.id),
            parent=call.parent and censor.call_id(call.parent),
            source="",
            line=None,
            worker=call.worker and f"{censor.placeholder('host', host)}/{process}",
            tenant=censor.placeholder("tenant", call.tenant),
            error=call.error and self._error(call.error),
            **names,
        )

    def _error(self, error: str) -> str:
        if not self._censor.hides_text:
            return self._censor.sentence(error)
        status = re.match(r"HTTP \d+(?:: |$)", error)  # The provider's message may quote the prompt.
        end = status.end() if status else 0
        return error[:end] + self._censor.hidden(error[end:])

    def _comparison(self, call: CallReport) -> Comparison | None:
        """Against its parent: masked, and not yet trimmed."""
        censor, adopted = self._censor, self._diagnosed.bundled.get(call.id)
        if call.id in self._masked and (call.parent is None or call.parent in self._masked or adopted is None):
            return compare(self._masked.get(call.parent or ""), self._masked[call.id], is_parent=True)
        if adopted is None:  # A look-up in the response cache sent no prompt.
            return Comparison(None, call.id, [])
        if adopted.comparison is None:
            return None
        mask = censor.hidden if censor.hides_text else censor.text
        hunks = [
            replace(
                hunk,
                path=censor.path(hunk.path),
                title=censor.title(hunk.title),
                before=mask(hunk.before),
                after=mask(hunk.after),
            )
            for hunk in adopted.comparison.hunks
        ]
        return replace(adopted.comparison, hunks=hunks)

    def _checked_again(self, hunk: Hunk, causes: list[Cause]) -> Hunk:
        """Only a hunk that shows a cause keeps any text."""
        if not any(shows(hunk, cause) for cause in causes):
            return hunk
        before, after = map(self._censor.indented_json, (hunk.before, hunk.after))
        return replace(hunk, before=before, after=after)

    def _causes(self, call: CallReport, comparison: Comparison | None) -> Iterator[Cause]:
        for cause, detected in zip(call.causes, self._detected(call), strict=True):
            safe = masked_cause(cause, detected, self._censor, is_adopted=call.id in self._diagnosed.bundled)
            if comparison is None or cause.excerpt is None:
                safe = replace(safe, excerpt=None)
            elif safe.excerpt is None and safe.path:
                texts = self._texts_at(safe.path, call, detected, comparison.hunks)
                safe = replace(safe, excerpt=excerpt_again(cause.excerpt, cause.offset, texts, self._censor))
            yield safe

    def _detected(self, call: CallReport) -> Sequence[DetectedCause | None]:
        """The facts behind each cause. An adopted call has only those that were found again in its payload."""
        found = self._diagnosed.results[call.id].causes if call.id in self._diagnosed.results else ()
        if call.id not in self._diagnosed.bundled:
            return found
        unused = [((each.kind.code, path_text(each.location.path)), each) for each in found]
        matched: list[DetectedCause | None] = []
        for cause in call.causes:
            index = next((i for i, (key, _) in enumerate(unused) if key == (cause.code, cause.path)), None)
            matched.append(None if index is None else unused.pop(index)[1])
        return matched

    def _texts_at(
        self, path: str, call: CallReport, detected: DetectedCause | None, hunks: list[Hunk]
    ) -> Iterator[tuple[str, str]]:
        """Masked texts that a cause's excerpt could be cut from, before and after, the likeliest first."""
        masked = self._masked.get(call.id)
        if detected and masked and (other := self._masked.get(detected.against or call.parent or "")):
            if own := detected.facts.texts(Pair(other, masked)):
                yield own
            hunks = compare(other, masked).hunks if detected.against else hunks
        elif detected and detected.against:
            return  # That call is not in the export, so its tenant would not be masked.
        yield from ((hunk.before, hunk.after) for hunk in hunks if on_one_path(hunk.path, path))

    def _about_payload(self, call_id: str) -> tuple[dict[str, SectionSize], str, list[str]]:
        """Its sections, its client and its request ids, all still unmasked."""
        result, adopted = self._diagnosed.results.get(call_id), self._diagnosed.bundled.get(call_id)
        if result is None and isinstance(adopted, CallLine):
            return adopted.sections, adopted.client, adopted.request_ids
        if result is None or result.judged is None:
            return {}, "", []
        prompt, headers = result.judged.prompt, result.logged.headers
        edges = (0, prompt.tools_end, prompt.history_start, len(prompt.keys))
        sections = {
            name: SectionSize(end - start, prompt.offsets[end] - prompt.offsets[start], str(prompt.keys[start:end]))
            for name, start, end in zip(("tools", "system", "messages"), edges, edges[1:], strict=False)
            if end > start
        }
        request_ids = filter(None, (*map(headers.get, REQUEST_ID_HEADERS), result.judged.reply.id))
        return sections, client_of(result.logged), list(request_ids)
