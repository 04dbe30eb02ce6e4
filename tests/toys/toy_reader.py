"""An example of a reader of another log format. Copied into `replay/ingest/readers/`, it works as it is."""

from replay.ingest.readers.base import LineReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.model.jsontext import as_dict, loads


class ToyReader(LineReader):
    title = "toy logs"

    @staticmethod
    def recognises(record):
        return "toy" in as_dict(record)

    def feed(self, number, line):
        record = loads(line)
        LoggedExchange(url=record["toy"], request=record["request"], reply=record["answer"]).add_to(self.file, number)
