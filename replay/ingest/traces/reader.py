"""What the readers of traces have in common. Every command imports it, so it defers its own imports."""

from typing import TYPE_CHECKING

from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import LineReader
from replay.model.jsontext import Json, as_dict, as_list, loads

if TYPE_CHECKING:
    from replay.ingest.traces.gathering import Gathering


class TraceReader(LineReader):
    def __init__(self, file: FileIntake) -> None:
        from replay.ingest.traces.gathering import gathering_for

        super().__init__(file)
        self.spans: Gathering = gathering_for(file.intake)

    def finish(self) -> None:
        self.spans.hand_on(self.file.intake)

    pause = finish

    def calls_held_back(self) -> int:
        return len(self.spans.new)


class ExportReader(TraceReader):
    """For a download, whose records may also come as pages of an API's answers."""

    lists: tuple[str, ...]
    """The fields in which a page has its records."""

    @staticmethod
    def is_record(record: Json) -> bool:
        raise NotImplementedError

    def take(self, number: int | None, record: Json) -> None:
        raise NotImplementedError

    @classmethod
    def recognises(cls, value: Json, /) -> bool:
        return any(map(cls.is_record, cls._records(value)[:1]))

    @classmethod
    def _records(cls, value: Json) -> list[Json]:
        pages = (as_list(value[key]) for key in cls.lists if key in as_dict(value))
        return [value] if cls.is_record(value) else next(pages, [value])

    def feed(self, number: int | None, line: bytes) -> None:
        for record in self._records(loads(line)):
            if not self.is_record(record):
                raise ValueError(f"it is not one of the {self.title}")
            self.take(number, record)
