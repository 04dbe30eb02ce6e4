"""CSV and Parquet. Each row becomes a line of JSON, for whichever reader recognises it."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from replay.errors import ReplayError
from replay.ingest.unpacking import Stream, reading, seekable
from replay.model.jsontext import dumps
from replay.model.limits import MAX_LINE_BYTES

Line = tuple[int, bytes]
"""With its number, from 1."""

PARQUET_START = b"PAR1"
_NAME = rb'(?:"[\w@][\w@. /()$%-]*"|[A-Za-z_@][\w@. /()$%-]*)'
_HEADER = rb'(?:(?:"")?[,;\t])?%b(?:(?P<delimiter>[,;\t])%b?)+\r?' % (_NAME, _NAME)  # pandas leaves its index unnamed.
_TITLE_LINES = 10
_BATCH_ROWS = 64  # A row may hold a whole conversation.


def csv_header(start: bytes, name: str) -> tuple[int, str] | None:
    """The line of a CSV file's header and its delimiter. Only a file that is named as one may have a title above it."""
    is_named = name.lower().endswith((".csv", ".tsv"))
    lines = start.removeprefix(BOM_UTF8).split(b"\n", _TITLE_LINES)[: _TITLE_LINES if is_named else 1]
    for number, line in enumerate(lines, 1):
        line = re.sub(rb" *([,;\t]) *", rb"\1", line).strip(b" ") if is_named else line
        found = re.fullmatch(_HEADER, line)
        if found and len(re.findall(_NAME, line)) > 1:
            return number, found["delimiter"].decode()
    return None


def csv_rows(
    lines: Iterable[bytes], header: int, delimiter: str, damaged: Callable[[int, str], None], *, growing: bool
) -> Iterator[Line]:
    """Cells stay text. A row's number is that of the line on which it starts."""
    import csv

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    whole = (line for line in islice(lines, header - 1, None) if not growing or line.endswith(b"\n"))
    texts = (line.decode(errors="surrogateescape") for line in whole)
    first = next(texts, "").removeprefix("\ufeff")
    rows = csv.reader(chain([first], texts), delimiter=delimiter, skipinitialspace=True, strict=True)
    columns: list[str] = []
    while True:
        number = header + rows.line_num
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            if not (growing and "end of data" in str(error)):
                damaged(number, f"not valid CSV ({error})")
            continue
        if not columns:
            columns = [cell.strip() for cell in cells]
        elif any(cells[len(columns) :]):
            damaged(number, f"the row has {len(cells)} cells, and the header {len(columns)}")
        elif any(cells):
            yield number, dumps(dict(zip(columns, chain(cells, [""] * len(columns)), strict=False))) + b"\n"
        else:
            yield number, b"\n"


def parquet_rows(stream: Stream, source: str) -> Iterator[Line]:
    """Times become ISO text. A row's number stands for its line."""
    try:
        import pyarrow  # type: ignore[import-untyped]
        import pyarrow.parquet  # type: ignore[import-untyped]
    except ImportError:
        raise ReplayError(f"{source} is Parquet, which needs pyarrow: pip install 'cache-replay[parquet]'") from None

    def as_json_holds(kind: Any) -> Any:
        if pyarrow.types.is_timestamp(kind):  # Python's own times have no nanoseconds.
            return pyarrow.timestamp("us", kind.tz and "UTC")
        is_bytes = pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind)
        return pyarrow.large_string() if is_bytes else kind

    def cells(column: Any) -> Any:
        try:
            return column.cast(as_json_holds(column.type), safe=not pyarrow.types.is_timestamp(column.type))
        except pyarrow.ArrowInvalid:  # Bytes that are no text, such as an id, become base64.
            return column

    number = 0
    with reading("Parquet"):
        for batch in pyarrow.parquet.ParquetFile(seekable(stream)).iter_batches(_BATCH_ROWS, use_threads=False):
            plain = pyarrow.record_batch(list(map(cells, batch.columns)), batch.schema.names)
            for row in plain.to_pylist(maps_as_pydicts="lossy"):
                number += 1
                yield number, dumps(row) + b"\n"
