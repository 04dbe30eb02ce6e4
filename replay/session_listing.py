"""What `ls` says of a target's sessions. For a large one it is kept, part by part, until that part changes."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from replay.config import load_config
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Totals
from replay.diagnosis.totals import Subtotals, added_up, subtotals_of
from replay.folders import is_rerun
from replay.ingest.intake import Intake, Problem
from replay.loading import NO_FILTERS, Filters, Loader, Opened
from replay.model.jsontext import dumps
from replay.providers.common.prices import price_versions
from replay.report.session_list import Piece, piece_of
from replay.survey.cache import Cached

_Rows = tuple[Piece, bytes, bytes]
"""Some sessions: their rows, their summaries as compressed JSON, and their `Subtotals` as JSON."""


class SessionListing(Struct, frozen=True):
    rows: list[_Rows]
    warnings: list[str]

    @classmethod
    def of(cls, opened: Opened) -> "SessionListing":
        return cls([_rows(NO_FILTERS, opened.diagnosed, [*opened.calls, *opened.reruns])], opened.listing_warnings())

    def pieces(self) -> list[Piece]:
        return [piece for piece, _, _ in self.rows]

    def summaries(self) -> Iterator[bytes]:
        """JSON lists."""
        return (zlib.decompress(summaries) for _, summaries, _ in self.rows)

    def totals(self) -> Totals:
        return added_up([msgspec.json.decode(subtotals, type=Subtotals) for _, _, subtotals in self.rows])


def list_large(loader: Loader) -> SessionListing | None:
    """None if the target is to be opened as a small one is."""
    if not (listing := loader.listing) or loader.target.name is not None:
        return None
    cache, is_whole = Cached("sessions", listing.target), loader.filters == NO_FILTERS
    settings = _hash((load_config(), price_versions(), str(listing.target)))
    state = _hash((settings, listing.files, listing.account.unread))
    was, by_part, warnings = (is_whole and cache.load()) or (None, {}, [])
    if was != state:
        if not (survey := loader.survey) or len(planned := loader.planned()) < loader.fewest_parts:
            return None
        keys = [_hash((settings, survey.fingerprint(part))) for part in planned]
        changed = {key: part for key, part in zip(keys, planned, strict=True) if key not in by_part}
        if (done := loader.run(list(changed.values()), partial(_rows, loader.filters))) is None:
            return None
        by_part |= {key: (each.seen, _plain(each.account)) for key, (_, each) in zip(changed, done, strict=True)}
        by_part = {key: by_part[key] for key in keys}
        warnings = survey.account(_account(*told) for _, told in by_part.values()).warnings()
        if is_whole:
            cache.save((state, by_part, warnings))
    found = SessionListing([rows for rows, _ in by_part.values()], warnings)
    return found if any(found.pieces()) else None


def _rows(filters: Filters, diagnosed: DiagnosedLog, own: list[CallReport]) -> _Rows:
    summaries = diagnosed.summaries(calls := filters.among(own))
    paid = [call for call in calls if not is_rerun(call.session)] or calls
    return piece_of(summaries), zlib.compress(dumps(summaries), 1), dumps(subtotals_of(paid))


def _plain(account: Intake) -> tuple[list[Any], int, int]:
    return list(map(msgspec.structs.astuple, account.problems)), account.other_entries, account.other_lines


def _account(problems: list[Any], other_entries: int, other_lines: int) -> Intake:
    account = Intake()
    account.problems = [Problem(*each) for each in problems]
    account.other_entries, account.other_lines = other_entries, other_lines
    return account


def _hash(value: object) -> int:
    return xxh3_64_intdigest(dumps(value))
