"""A JSON value as the rows of a tree that opens on demand, and a text as rows of one width."""

from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

from replay.analysis.diffing.readable import readable
from replay.model.jsontext import Json, dig, dumps
from replay.model.location import path_text, step_text
from replay.report.lines import Line, Span, clipped, split_at, visible
from replay.wording import counted

Address = tuple[str | int, ...]

_PREVIEW = 300


class TreeRow(Struct, gc=False):
    address: Address
    value: Json
    text_row: int | None = None
    """Set on the rows that hold an opened string's text."""


class WrappedText:
    """Cuts a text of any size into rows without making a string of each."""

    def __init__(self, text: str, width: int) -> None:
        self.text = "\n".join(map(visible, text.split("\n")))
        self.starts: list[int] = []
        at = 0
        for line in self.text.split("\n"):
            if line.isascii():
                self.starts += range(at, at + (len(line) or 1), width)
            else:
                start = 0
                while start < len(line):
                    self.starts.append(at + start)
                    start += len(split_at(line[start : start + width], width)[0]) or 1
            at += len(line) + 1

    def __len__(self) -> int:
        return len(self.starts)

    def row(self, index: int) -> str:
        end = self.starts[index + 1] if index + 1 < len(self.starts) else len(self.text)
        return self.text[self.starts[index] : end].rstrip("\n")

    def rows_with(self, query: str) -> list[int]:
        """`query` is in lower case."""
        lowered, rows = self.text.lower(), []
        at = lowered.find(query)
        while at >= 0:
            rows.append(row := bisect_right(self.starts, at) - 1)
            at = lowered.find(query, self.starts[row + 1]) if row + 1 < len(self.starts) else -1
        return rows


class JsonTree:
    def __init__(self, roots: dict[str, Json], width: int) -> None:
        self.roots = roots
        self.width = width
        self.opened: set[Address] = {(name,) for name in roots}
        self._texts: dict[Address, WrappedText] = {}
        self.rows = self._all_rows()

    def toggled(self, address: Address) -> None:
        self.opened ^= {address}
        self.rows = self._all_rows()

    def reveal(self, address: Address, query: str = "") -> int:
        """Open the way to a value, and give its row: in a string, the first that holds `query`."""
        self.opened |= {address[:depth] for depth in range(1, len(address) + 1)}
        self.rows = self._all_rows()
        index = next((index for index, row in enumerate(self.rows) if row.address == address), 0)
        found = self._texts[address].rows_with(query) if query and address in self._texts else []
        return index + 1 + found[0] if found else index

    def address_of(self, path: str) -> Address:
        """As much of a path in the request as exists."""
        address: Address = ("request",)
        value, rest = self.roots.get("request"), "." + path
        while step := next(((k, v) for k, v in _children(value) if _starts_with_step(rest, step_text(k))), None):
            address, value, rest = (*address, step[0]), step[1], rest[len(step_text(step[0])) :]
        return address

    def matches(self, query: str) -> list[Address]:
        found: list[Address] = []
        waiting: list[tuple[Address, Json]] = [((name,), value) for name, value in reversed(self.roots.items())]
        while waiting:
            address, value = waiting.pop()
            leaf = "" if type(value) in (dict, list) else value if type(value) is str else dumps(value).decode()
            if query in leaf.lower() or (type(address[-1]) is str and query in address[-1].lower()):
                found.append(address)
            waiting += reversed([((*address, key), child) for key, child in _children(value)])
        return found

    def line(self, index: int) -> Line:
        row = self.rows[index]
        indent = Span(" " * self._indent(row.address))
        if row.text_row is not None:
            return [indent, Span("  │ ", "dim"), Span(self._texts[row.address].row(row.text_row))]
        is_open = row.address in self.opened
        sign = ("▾ " if is_open else "▸ ") if self.can_open(row) else "  "
        name = Span(visible(str(row.address[-1])[:_PREVIEW]), "path")
        return clipped([indent, Span(sign, "dim"), name, Span(" "), *self._preview(row, is_open)], self.width)

    def can_open(self, row: TreeRow) -> bool:
        if type(row.value) is str:
            return "\n" in row.value or len(row.value) > self.width // 2
        return type(row.value) in (dict, list) and bool(row.value)

    def _preview(self, row: TreeRow, is_open: bool) -> Line:
        value = row.value
        if type(value) is str:
            if is_open and self.can_open(row):
                return [Span(counted(len(value), "character"), "dim")]
            start = value[:_PREVIEW] if " " in value[:_PREVIEW] else value  # Base64 is described whole.
            return [Span(f'"{visible(readable(start)[:_PREVIEW])}"')]
        if type(value) is list:
            return [Span(f"[{len(value)}]", "dim")]
        if type(value) is dict:
            hints = (dig(value, key) for key in ("role", "type", "name", "function.name"))
            return [Span(f"{{{len(value)}}} ", "dim"), Span(visible(" ".join(h[:60] for h in hints if type(h) is str)))]
        return [Span(dumps(value).decode(), "warn")]

    def _indent(self, address: Address) -> int:
        return min(2 * len(address) - 2, self.width // 2)

    def _all_rows(self) -> list[TreeRow]:
        rows, waiting = [], [TreeRow((name,), value) for name, value in reversed(self.roots.items())]
        while waiting:
            rows.append(row := waiting.pop())
            if row.address not in self.opened or not self.can_open(row):
                continue
            if type(row.value) is str:
                if row.address not in self._texts:
                    room = self.width - self._indent(row.address) - 4
                    self._texts[row.address] = WrappedText(readable(row.value), room)
                rows += (TreeRow(row.address, row.value, n) for n in range(len(self._texts[row.address])))
            waiting += reversed([TreeRow((*row.address, key), child) for key, child in _children(row.value)])
        return rows


def path_of(address: Address) -> str:
    """Relative to the request or the reply, as a cause's path is."""
    return path_text(address[1:])


def _children(value: Json) -> Iterator[tuple[str | int, Json]]:
    return iter(value.items()) if type(value) is dict else enumerate(value if type(value) is list else ())


def _starts_with_step(rest: str, step: str) -> bool:
    return rest.startswith(step) and rest[len(step) : len(step) + 1] in ("", ".", "[")
