"""Makes a bundle's entries: the sender's verdicts and figures, with words that are safe to show.

An excerpt was cut before anything masked its text, and may hold half of a secret. So each is cut again, from the call
masked whole, and each cause is worded again from its facts.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from replay.analysis.cause import DetectedCause, Quoting
from replay.analysis.diffing.texts import Excerpt, excerpt_of, stretches
from replay.analysis.pair import Pair
from replay.analysis.parsing import with_call
from replay.analysis.stages import JudgedCall
from replay.causes.catalog import kind_of
from replay.diagnosis.bundle import BundledCall, Extent
from replay.diagnosis.comparison import Comparison, Hunk, compare, on_one_path
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.reporting import worded
from replay.diagnosis.results import CallReport, Cause
from replay.diagnosis.stream import Result
from replay.export.censor import Censor
from replay.export.trimming import masked_kind, shows, trimmed
from replay.model.headers import REQUEST_ID_HEADERS
from replay.model.location import JsonPath, path_text
from replay.model.prompt import Prompt

_OUR_OWN_WORDS = frozenset({"id", "session", "parent", "source", "relation", "verdict", "evidence", "worker", "error"})
_MAX_MARKERS = 16


def with_histories(diagnosed: DiagnosedLog, names: Sequence[str]) -> list[Result]:
    """These calls, and those whose history the server holds for them, in order of start. Only those with payloads."""
    found: set[str] = set()
    for name in filter(diagnosed.results.__contains__, names):
        judged = diagnosed.results[name].judged
        found.add(name)
        while (judged := judged and judged.held_from) and judged.id not in found:
            found.add(judged.id)
    return [result for name, result in diagnosed.results.items() if name in found]


class _MaskingQuoting(Quoting):
    def __init__(self, censor: Censor) -> None:
        self._censor = censor

    def name(self, text: str) -> str:
        return self._censor.hidden(text) if self._censor.hides else self._censor.text(text)

    def label(self, text: str) -> str:
        return self._censor.label(text)

    def path(self, path: JsonPath) -> str:
        return self._censor.path(path_text(path))


class EntryMaker:
    def __init__(self, diagnosed: DiagnosedLog, results: Sequence[Result], censor: Censor) -> None:
        self._diagnosed = diagnosed
        self._censor = censor
        self._masked: dict[str, JudgedCall] = {}
        for judged in (result.judged for result in results if result.judged):
            held_from = judged.held_from and self._masked[judged.held_from.id]
            self._masked[judged.id] = with_call(judged, censor.call(judged.call), held_from)

    def entry(self, call: CallReport, *, chosen: bool) -> BundledCall:
        censor, picture = self._censor, self._diagnosed.picture(call.id)
        causes, notes, comparison = self._causes(call), list(map(censor.words, call.notes)), None
        if whole := self._comparison(call) if chosen else None:
            whole = replace(whole, hunks=[self._masked_again(hunk, causes) for hunk in whole.hunks])
            causes = [self._with_excerpt(call, index, cause, whole) for index, cause in enumerate(causes)]
            notes += dict.fromkeys(_masked_changes(whole, causes))
            before = whole.before and call.parent and censor.call_id(call.parent)
            comparison = replace(trimmed(whole, causes, censor.hidden), before=before, after=censor.call_id(call.id))
        else:
            causes = [replace(cause, excerpt=None) for cause in causes]
        sections, client, request_ids = self._about_payload(call.id)
        return BundledCall(
            report=replace(self._report(call), causes=causes, notes=notes),
            picture=replace(picture, markers=picture.markers[-_MAX_MARKERS:]),
            comparison=comparison,
            chosen=chosen,
            sections=sections,
            client=censor.name(client),
            request_ids=list(map(censor.name, request_ids)),
        )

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
            **names,
        )

    def _error(self, error: str) -> str:
        if not self._censor.hides:
            return self._censor.words(error)
        status = re.match(r"HTTP \d+(?:: |$)|", error)  # The provider's message may quote the prompt.
        end = status.end() if status else 0
        return error[:end] + self._censor.hidden(error[end:])

    def _comparison(self, call: CallReport) -> Comparison | None:
        censor, bundled = self._censor, self._diagnosed.bundled.get(call.id)
        if call.id in self._masked and (call.parent is None or call.parent in self._masked or bundled is None):
            return compare(self._masked.get(call.parent or ""), self._masked[call.id], is_parent=True)
        if bundled is None or bundled.comparison is None:
            return None
        mask = censor.hidden if censor.hides else censor.text
        hunks = [
            replace(
                hunk,
                path=censor.path(hunk.path),
                title="block" if censor.hides else censor.words(hunk.title),
                before=mask(hunk.before),
                after=mask(hunk.after),
            )
            for hunk in bundled.comparison.hunks
        ]
        return replace(bundled.comparison, hunks=hunks)

    def _masked_again(self, hunk: Hunk, causes: list[Cause]) -> Hunk:
        if not any(shows(hunk, cause) for cause in causes):
            return hunk
        return replace(hunk, before=self._censor.again(hunk.before), after=self._censor.again(hunk.after))

    def _detected(self, call: CallReport) -> Sequence[DetectedCause | None]:
        """A call that came in a bundle has only the sender's words."""
        is_bundled = call.id in self._diagnosed.bundled
        return [None] * len(call.causes) if is_bundled else self._diagnosed.results[call.id].causes

    def _causes(self, call: CallReport) -> list[Cause]:
        """So far with only those excerpts that are made of masked names."""
        censor, masked = self._censor, []
        for cause, detected in zip(call.causes, self._detected(call), strict=True):
            if detected:
                safe = worded(replace(detected, excerpt=None), cause.avoidable_usd, _MaskingQuoting(censor))
            else:
                safe = replace(self._reworded(cause), path=censor.path(cause.path), excerpt=None)
            variant = cause.variant and int(self._digest(cause.variant), 16)
            masked.append(replace(safe, place=self._place(cause), variant=variant))
        return masked

    def _reworded(self, cause: Cause) -> Cause:
        """A sentence that may quote the prompt, or a name that was cut short, gives way to the cause's title."""
        if not self._censor.hides and "…" not in cause.summary + cause.fix:
            return replace(cause, summary=self._censor.words(cause.summary), fix=self._censor.words(cause.fix))
        title = kind_of(cause.code).page.title
        return replace(cause, summary=title[0].lower() + title[1:-1], fix=f"see `replay explain {cause.code}`")

    def _with_excerpt(self, call: CallReport, index: int, safe: Cause, whole: Comparison) -> Cause:
        if safe.excerpt or not call.causes[index].excerpt:
            return safe
        detected, parent = self._detected(call)[index], self._masked.get(call.parent or "")
        own = detected.facts.texts(Pair(parent, self._masked[call.id])) if detected and parent else None
        in_hunks = ((hunk.before, hunk.after) for hunk in whole.hunks if on_one_path(hunk.path, safe.path))
        texts = next((each for each in (own, *in_hunks) if each and each[0] != each[1] and safe.path), None)
        return replace(safe, excerpt=texts and _excerpt_near(*texts, safe.offset or 0))

    def _place(self, cause: Cause) -> str:
        """It only groups causes, and may hold a tool's name or a few words of the prompt."""
        if cause.place == cause.path:
            return self._censor.path(cause.path)
        quotes = " " in cause.place and (self._censor.hides or cause.volatile_kind)
        return self._digest(cause.place) if quotes else self._censor.name(cause.place)

    def _about_payload(self, name: str) -> tuple[dict[str, Extent], str, list[str]]:
        """Its sections, its client and its request ids."""
        if name not in self._diagnosed.results:
            held = self._diagnosed.bundled[name]
            sections = {key: replace(each, digest=self._digest(each.digest)) for key, each in held.sections.items()}
            return sections, held.client, held.request_ids
        if (judged := self._diagnosed.results[name].judged) is None:
            return {}, "", []
        headers = judged.call.headers
        request_ids = filter(None, (*map(headers.get, REQUEST_ID_HEADERS), judged.reply.id))
        return self._sections(judged.prompt), headers.get("user-agent", ""), list(request_ids)

    def _sections(self, prompt: Prompt) -> dict[str, Extent]:
        edges = (0, prompt.tools_end, prompt.history_start, len(prompt.keys))
        return {
            name: Extent(end - start, prompt.offsets[end] - prompt.offsets[start], self._digest(prompt.keys[start:end]))
            for name, start, end in zip(("tools", "system", "messages"), edges, edges[1:], strict=False)
            if end > start
        }

    def _digest(self, value: object) -> str:
        return self._censor.key.digest(str(value), 4)


def _excerpt_near(before: str, after: str, offset: int) -> Excerpt:
    """Masking shifts a text, so the cause's own change is only the nearest to where it was."""
    return excerpt_of(before, after, min(stretches(before, after), key=lambda place: abs(place.new_start - offset)))


def _masked_changes(whole: Comparison, causes: list[Cause]) -> Iterator[str]:
    for cause in causes:
        for hunk in whole.hunks:
            if shows(hunk, cause) and (kind := masked_kind(hunk)):
                yield f"the change at {cause.path} is inside a masked value ({kind}); its hash shows that it differs"
                break
