"""Says what a file that no reader knows really is."""

import re
from collections.abc import Iterable
from pathlib import Path

from replay.errors import ReplayError
from replay.model.jsontext import Json, as_dict, as_text

_WIDTH = 100
_SIGNATURES = (
    (rb"SQLite format 3\0", "it is an SQLite database; export its requests as a plain log"),
    (rb".{8}DUCK", "it is a DuckDB database; export its table as Parquet"),
    (rb"%PDF-", "it is a PDF"),
    (
        rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\xa1\xb2\x3c\x4d|\n\r\r\n.{4}(?:\x4d\x3c\x2b|\x1a\x2b\x3c)",
        "it is a packet capture (pcap); record the calls with `replay proxy`",
    ),
    (
        rb"(?:\0...)?\n[\x80-\xff]{0,4}.\n.*?\n\x0cservice\.name\x12",
        "it is OTLP as protobuf; set `format: json` in the collector's file exporter",
    ),
    (rb"\d+:\d+:(?:version|type|websocket|response|id);", "it is a mitmproxy dump; save it as HAR with `hardump`"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "it is an image"),
    (rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18", "it is packed with 7-Zip, RAR or LZ4; unpack it first"),
    (
        rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(?:\[Content_Types\]|docProps/|_rels/|xl/)",
        "it is an Office file; save it as CSV",
    ),
    (rb"ARROW1\0|Obj\x01", "it is an Arrow or Avro table; save it as Parquet"),
    (rb"\x80[\x04\x05]\x95", "it is a Python pickle; save its records as JSON"),
    (rb"\xff\xfe\0\0|\0\0\xfe\xff|(?:[^\0]\0\0\0){8}|(?:\0\0\0[^\0]){8}", "it is UTF-32, and must be saved as UTF-8"),
    (rb"(?:[\t-~]\0){8}|(?:\0[\t-~]){8}", "it is UTF-16 with no byte order mark, and must be saved as UTF-8"),
    (rb"version https://git-lfs", "it is a Git LFS pointer; fetch the file with `git lfs pull`"),
    (rb"\s*<(?i:!doctype html|html)", "it is a web page"),
)
_NO_REQUESTS = "which does not keep the requests as they were sent; record them with `replay run`"
_RECORDS = (
    ({"trajectory_format"}, f"it is a mini-swe-agent trajectory, {_NO_REQUESTS}"),
    ({"trajectory", "history"}, f"it is a SWE-agent trajectory, {_NO_REQUESTS}"),
    ({"source", "action", "args"}, f"it is an OpenHands trajectory, {_NO_REQUESTS}"),
    ({"mapping", "current_node"}, "it is an export of ChatGPT's conversations, which has no requests"),
    ({"chat_messages", "uuid"}, "it is an export of Claude's conversations, which has no requests"),
    ({"cells", "nbformat"}, "it is a Jupyter notebook"),
    ({"choices", "model"}, "it holds a model's replies without their requests"),
    ({"stop_reason", "content"}, "it holds a model's replies without their requests"),
    ({"role", "content"}, "it holds messages, without the rest of a request"),
    ({"request"}, "its `request` is not the body of a request, as a plain log's is"),
)
_TRAINING_KEYS = {"messages", "contents", "tools", "parallel_tool_calls", "system", "systemInstruction"}


class UnknownFormatError(ReplayError):
    def __init__(self, path: Path, looks: str, titles: Iterable[str]) -> None:
        lines = ["It reads"]
        for title in dict.fromkeys(titles):
            if len(lines[-1]) + len(title) > _WIDTH:
                lines.append(" ")
            lines[-1] += f" {title},"
        super().__init__(f"{path} is in no format that replay reads: {looks}.", *lines[:-1], f"{lines[-1][:-1]}.")
        self.looks = looks


def by_signature(start: bytes) -> str:
    """Empty if the first bytes leave it open. Such files may hold JSON, which must not be read as a log's lines."""
    if start.startswith((b'{"', b"PAR1")):
        return ""
    if named := next((looks for signature, looks in _SIGNATURES if re.match(signature, start, re.DOTALL)), ""):
        return named
    is_archive = start.startswith(b"PK") or start[257:262] == b"ustar"
    # A log that was truncated while it was open starts with zeros.
    return "it is binary" if not is_archive and b"\0" in start[:1024].lstrip(b"\0") else ""


def describe_text(start: bytes) -> str:
    if re.search(rb"\{'\w+': ", start):
        return "it holds Python's repr of its records, not JSON; log them with json.dumps"
    opening = start.lstrip()[:12].decode(errors="replace")
    return f"it is text, but neither JSON nor a YAML cassette, has no record in its lines, and starts with {opening!r}"


def describe(document: Json) -> str:
    """What JSON that no reader knows looks like."""
    record = as_dict(document[0] if type(document) is list and document else document)
    if as_text(record.get("schema_version")).startswith("ATIF"):
        return f"it is an agent's trajectory in ATIF, {_NO_REQUESTS}"
    if named := next((looks for keys, looks in _RECORDS if keys <= record.keys()), ""):
        return named
    if record.keys() <= _TRAINING_KEYS and not record.keys().isdisjoint(("messages", "contents")):
        return "it holds conversations with no `model`, as a fine-tuning set does; a request's body names its model"
    return f"it has records with the keys {key_list(record)}" if record else "it has no records"


def key_list(record: Json) -> str:
    return ", ".join(str(key)[:30] for key in list(as_dict(record))[:6])
