"""Recognises a bundle that `replay export` wrote, and keeps its lines for `replay.export.bundle` to read."""

from replay.ingest.intake import BundleFile, FileIntake
from replay.ingest.readers.base import LineReader
from replay.ingest.readers.capture import check_format
from replay.model.jsontext import Json, as_dict, as_text, loads

BUNDLE_FORMAT = 1

_TELLING_FIELDS = {"bundle": "format", "diagnosis": "findings", "call": "report", "payload": "pieces"}


class BundleReader(LineReader):
    title = "replay bundles"
    rank = -1
    has_file_to_itself = True

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._bundle = BundleFile(file.source, [])
        file.intake.bundles.append(self._bundle)

    @staticmethod
    def recognises(record: Json) -> bool:
        fields = as_dict(record)
        return _TELLING_FIELDS.get(as_text(fields.get("type"))) in fields

    def feed(self, number: int | None, line: bytes) -> None:
        """Junk is refused here, so that it counts against the file's limit and is never kept."""
        if not self.recognises(record := loads(line)):
            raise ValueError("it is not a line of a bundle")
        if record["type"] == "bundle":
            check_format(self.file.source, record["format"], BUNDLE_FORMAT)
        self._bundle.lines.append((number, line.decode(errors="surrogateescape")))
