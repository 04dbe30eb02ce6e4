"""Bundles that `replay export` wrote."""

from collections.abc import Callable
from functools import partial

import msgspec

from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import LineReader
from replay.ingest.readers.capture import check_format
from replay.model.call import Call, Logged
from replay.model.jsontext import Json, as_dict, as_text, loads
from replay.model.lookup import CacheLookup
from replay.providers.registry import DIALECTS
from replay.store.bundle import BundleFile, BundleHeader, Payload

_TELLING_FIELDS = {"bundle": "format", "diagnosis": "findings", "call": "report", "payload": "pieces"}


class BundleReader(LineReader):
    title = "replay bundles"
    rank = -1

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._bundle = BundleFile(file.source)
        self._header: BundleHeader | None = None
        file.intake.bundles.append(self._bundle)

    @staticmethod
    def recognises(record: Json) -> bool:
        fields = as_dict(record)
        return _TELLING_FIELDS.get(as_text(fields.get("type"))) in fields

    def feed(self, number: int | None, line: bytes) -> None:
        record = as_dict(loads(line))
        if not self.recognises(record):
            raise ValueError("it is not a line of a bundle")
        if record["type"] == "bundle":
            check_format(self.file.source, record["format"])
            header = msgspec.convert(record, BundleHeader, strict=False)
            if self._header:  # Bundles that were joined into one file.
                self.finish()
                self._bundle = BundleFile(self.file.source)
                self.file.intake.bundles.append(self._bundle)
            self._header = header
        elif record["type"] == "payload":
            self._add_payload(msgspec.convert(record, Payload, strict=False), number)
        else:
            self._bundle.records.append((number, record))

    def finish(self) -> None:
        if self._header is None:
            self.file.problem(None, "the bundle's first line, with its format, is missing", skipped=False)
            return
        whole = sum(record["type"] == "call" for _, record in self._bundle.records)
        if self._header.content == "full":
            whole = min(whole, len(self._bundle.calls))
        if whole < self._header.calls:
            cause = f"the bundle is incomplete: {whole:,} of its {self._header.calls:,} calls are whole"
            self.file.problem(None, cause, skipped=False)

    def _add_payload(self, payload: Payload, number: int | None) -> None:
        dialect = next((each for each in DIALECTS if each.name == payload.dialect), None)
        make: Callable[..., Logged]
        if payload.outcome.lookup:
            make = partial(CacheLookup, result=payload.outcome.lookup)
        elif dialect:
            make = partial(Call, dialect=dialect)
        else:
            raise ValueError(f"this release does not know the API {payload.dialect[:40]!r}")
        pool = self.file.pool
        for index, piece in enumerate(payload.pieces, payload.first):
            pool.add(index, piece.encode(errors="surrogateescape"))
        request, reply = pool.body(payload.request), pool.body(payload.reply) if payload.reply else None
        request.damaged |= payload.damaged
        self._bundle.calls[payload.call] = make(
            session="",
            request=request,
            reply=reply,
            envelope=payload.envelope,
            outcome=payload.outcome,
            origin=payload.origin,
            source=self.file.source,
            line=number,
            visible=payload.visible,
        )
