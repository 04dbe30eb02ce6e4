"""The words that name sessions, lanes and turns. They are fetched in the background, for the rows in view."""

from collections.abc import Callable, Iterable

from textual.widget import Widget
from textual.worker import get_current_worker

from replay.diagnosis.results import CallReport
from replay.tui.source import Source
from replay.tui.turn_texts import gist, users_words

_MATCHES_PER_UPDATE = 2000


class Labels:
    """`redraw` is called when more are known."""

    def __init__(self, owner: Widget, source: Source, redraw: Callable[[], None]) -> None:
        self._owner, self._source, self._redraw = owner, source, redraw
        self._known: dict[tuple[str, float | None], tuple[str, str]] = {}
        self._wanted: list[CallReport] = []

    def has_words(self, call: CallReport) -> bool:
        return self._source.payloads.has_text(call)

    def gist(self, call: CallReport) -> str:
        return self._of(call)[0]

    def users_words(self, call: CallReport) -> str:
        return self._of(call)[1]

    def search(self, calls: Iterable[CallReport], text: str, show: Callable[[dict[str, str], bool], None]) -> None:
        """`show` is given the text around each match so far, by call, and whether the search is done."""

        def work() -> None:
            worker, found = get_current_worker(), dict[str, str]()

            def report(is_done: bool) -> None:
                self._owner.app.call_from_thread(lambda: None if worker.is_cancelled else show(dict(found), is_done))

            for number, (call, around) in enumerate(self._source.payloads.matches(calls, text) if text else (), 1):
                if worker.is_cancelled:
                    return
                found |= {} if around is None else {call.id: around}
                if not number % _MATCHES_PER_UPDATE:
                    report(False)
            report(True)

        self._owner.run_worker(work, group="search", thread=True, exclusive=True)

    def _of(self, call: CallReport) -> tuple[str, str]:
        if (key := _key(call)) not in self._known:
            self._known[key] = ("", "")
            if not self._wanted:
                self._owner.call_after_refresh(self._fetch)
            self._wanted.append(call)
        return self._known[key]

    def _fetch(self) -> None:
        calls, self._wanted = self._wanted, []

        def work() -> None:
            turns = self._source.payloads.newest_turns(calls)
            self._known.update({_key(call): (gist(said), users_words(said)) for call, said in turns})
            self._owner.app.call_from_thread(self._redraw)

        self._owner.run_worker(work, group="labels", thread=True)


def _key(call: CallReport) -> tuple[str, float | None]:
    """An id alone may pass to another call, when a followed log gains an earlier one."""
    return call.id, call.started_unix_s
