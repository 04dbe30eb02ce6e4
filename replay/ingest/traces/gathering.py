"""Gathers spans, and hands on their calls when a file ends, since a call's spans come in any order."""

from collections import defaultdict
from collections.abc import Set
from functools import reduce
from operator import itemgetter, or_

from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from replay.ingest.intake import FileIntake, Intake
from replay.ingest.readers.values import elapsed_ms
from replay.ingest.traces import events
from replay.ingest.traces.replies import read_output
from replay.ingest.traces.requests import TracedPrompt
from replay.ingest.traces.sightings import Sighting, is_call, sighting_of
from replay.ingest.traces.spans import Names, Span, names_of
from replay.ingest.traces.tree import Tree, oldest
from replay.ingest.traces.twins import calls_among
from replay.ingest.traces.writers import library_of
from replay.model.call import NO_STACK, Envelope, Outcome, Reported, Stack, Visible, Writer
from replay.model.jsontext import JsonObject, dumps, loads
from replay.model.usage import Usage
from replay.providers.anthropic import is_claude
from replay.providers.common.charges import tier_of

_LEARNED = Visible.TOOLS | Visible.SYSTEM | Visible.SETTINGS


class _Habits(Struct):
    """What a library has shown on any call to a model. On another call, its silence then means "none"."""

    counts_reads: bool = False
    counts_writes: bool = False
    counts_cache_apart: bool = False
    shows: Visible = Visible(0)


class Gathering:
    """For all the files that are read together: rotation parts a trace, and logs may have a file of their own."""

    def __init__(self) -> None:
        self._tree = Tree()
        self.new: list[Sighting] = []
        self._spans = 0
        self._touched: set[str] = set()
        self._messages = defaultdict[tuple[str, str], list[tuple[float, str, bytes]]](list)
        self._habits = defaultdict[tuple[str, str], _Habits](_Habits)
        self._handed_on = defaultdict[str, dict[str, list[Sighting]]](dict)
        """Calls by their uid, under each of their traces and their replies' ids."""
        self._calls: dict[str, list[Sighting]] = {}
        """The same, the oldest first."""

    def add(self, span: Span, file: FileIntake, line: int | None) -> None:
        self._spans += 1
        self.name(span.trace, names_of(span), span.id, span.parent)
        if is_call(span):
            self.new.append(sighting_of(span, file, line))

    def name(self, trace: str, names: Names, span: str = "", parent: str = "") -> None:
        self._tree.add(trace, span, parent, names)
        self._touched.add(trace)

    def add_message(
        self, span: tuple[str, str], time: float, event: str, message: JsonObject, file: FileIntake
    ) -> None:
        text = dumps(message)
        self._messages[span].append((time, event, file.intake.interned.setdefault(text, text)))
        self._touched.add(span[0])

    def hand_on(self, intake: Intake) -> None:
        """Calls of earlier files are taken back if this one tells more of them."""
        keys = (self._touched | {seen.reply_id for seen in self.new}) - {""}
        again = {uid: call for key in keys for uid, call in self._handed_on.get(key, {}).items()}
        # A follower has taken these out of the intake already, so they must not be handed on twice.
        gone = again.keys() - {call.uid for call in intake.calls} if again else set()
        if again:
            intake.calls[:] = [call for call in intake.calls if call.uid not in again]
        for uid in again:
            self._drop(uid)
        sightings = self.new + [seen for call in again.values() for seen in call]
        for seen in sightings:
            self._take_messages(seen)
            self._learn(seen)
        for call in calls_among(sightings, self._tree):
            uid = _uid(call[0])
            if gone.isdisjoint(map(_uid, call)):
                self._add_call(call, uid)
            self._drop(uid)
            self._calls[uid] = call
            for key in _keys(call):
                self._handed_on[key][uid] = call
        if not sightings:
            intake.other_entries += self._spans
        self.new, self._touched, self._spans = [], set(), 0

    def keep_latest(self, spans: int) -> None:
        """For traces that never end. A call has several spans, and holds its prompt."""
        self._tree.keep_latest(spans)
        for key in oldest(self._messages, spans):
            del self._messages[key]
        for uid in oldest(self._calls, spans // 2):
            self._drop(uid)

    def forget(self, sources: Set[str]) -> None:
        for uid in [uid for uid, call in self._calls.items() if any(seen.file.source in sources for seen in call)]:
            self._drop(uid)

    def _drop(self, uid: str) -> None:
        for key in _keys(call) if (call := self._calls.pop(uid, None)) else ():
            del self._handed_on[key][uid]
            if not self._handed_on[key]:
                del self._handed_on[key]

    def _take_messages(self, seen: Sighting) -> None:
        if (found := self._messages.pop((seen.trace, seen.span), None)) and seen.request is None:
            found.sort(key=itemgetter(0))
            both = events.as_attributes([(event, Raw(text)) for _, event, text in found])
            prompt = TracedPrompt(input=both.get("gen_ai.input.messages"), model=seen.asked_model)
            seen.take(prompt, read_output(loads(dumps(both.get("gen_ai.output.messages")))))

    def _learn(self, seen: Sighting) -> None:
        habits = self._habits[seen.scope, seen.asked_model]
        if counts := seen.counts:
            habits.counts_reads |= counts.read is not None
            habits.counts_writes |= counts.write is not None
            habits.counts_cache_apart |= counts.convention == "found apart"
        if seen.request and seen.request.visible not in habits.shows:
            habits.shows |= seen.request.visible

    def _usage(self, seen: Sighting) -> Usage | None:
        if seen.counts is None:
            return None
        habits, omits_zero = self._habits[seen.scope, seen.asked_model], library_of(seen.scope).omits_zero
        return seen.counts.usage(
            cache_on_top=habits.counts_cache_apart,
            zero_read=habits.counts_reads or habits.counts_writes or omits_zero,
            zero_write=habits.counts_writes or (omits_zero and is_claude(seen.asked_model)),
        )

    def _names(self, call: list[Sighting]) -> Names:
        near = (self._tree.names_at(seen.trace, seen.span or seen.parent) for seen in call)
        far = (self._tree.names_of_trace(seen.trace) | seen.of_resource for seen in call)
        names = reduce(or_, (*near, *far))
        return names | Names(session=names.conversation)

    def _add_call(self, call: list[Sighting], uid: str) -> None:
        outer, names = call[0], self._names(call)
        shown = max(reversed(call), key=_closeness_to_the_wire) if any(seen.request for seen in call) else outer
        counted = max(call, key=lambda seen: (not seen.error, seen.counts.fullness) if seen.counts else ())
        request, library, usage = shown.request, library_of(shown.scope), self._usage(counted)
        is_served = any(seen.counts and not seen.error for seen in call)
        error = "" if is_served and not outer.error else outer.error or call[-1].error
        to_record = next((seen.to_record for seen in call if seen.to_record), library.to_record)
        thread = dumps((names.session or outer.trace, names.agent))
        reported = Reported(
            usage=usage,
            model=counted.model or shown.model or shown.asked_model or counted.asked_model,
            error=error,
            service_tier=tier_of(next((seen.service_tier for seen in call if seen.service_tier), None)),
            writer=Writer(library.name, "" if request else to_record),
            thread=0 if request or not (names.session or outer.trace) else xxh3_64_intdigest(thread) >> 11,
            splits_writes=bool(counted.counts and counted.counts.long is not None),
        )
        status = next((seen.status for seen in reversed(call) if seen.status and bool(seen.error) == bool(error)), None)
        ended = max((seen.ended for seen in call if seen.ended), default=None)
        learned = self._habits[shown.scope, shown.asked_model].shows & _LEARNED
        shown.file.add(
            request=request.body if request else None,
            reply=None if error else shown.reply,
            envelope=Envelope(url=next((seen.url for seen in call if seen.url), ""), agent=names.agent),
            outcome=Outcome(
                status=status or (None if error else 200),
                first_byte_ms=next((seen.first_byte_ms for seen in call if seen.first_byte_ms), None),
                duration_ms=elapsed_ms(outer.started, ended),
                reported=reported,
            ),
            session=names.session,
            started=outer.started,
            line=shown.line,
            uid=uid,
            origin=replace(
                outer.origin, release=names.release, stack=Stack((names.caller,)) if names.caller else NO_STACK
            ),
            visible=request.visible | learned if request else Visible.TIMES,
        )


def _closeness_to_the_wire(seen: Sighting) -> tuple[bool, int, bool]:
    request = seen.request
    return (request.is_arguments, request.visible.bit_count(), bool(seen.counts)) if request else (False, 0, False)


def _keys(call: list[Sighting]) -> set[str]:
    return {key for seen in call for key in (seen.trace, seen.reply_id) if key}


def _uid(seen: Sighting) -> str:
    return xxh3_64_hexdigest(dumps((seen.trace, seen.span or (seen.reply_id, seen.started, seen.line))))


def gathering_for(intake: Intake) -> Gathering:
    """It is kept on the intake, so that it lasts just as long."""
    if not isinstance(intake.spans, Gathering):
        intake.spans = Gathering()
    return intake.spans
