"""Writes captures without a hook, and changes their lines."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from replay.ingest import targets
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope, Origin, Outcome
from replay.store.folder import CaptureFolder, OpenCall
from replay.store.layout import is_whole
from tests.support.conversations import Claude, Gpt, Provider

URL = "https://api.anthropic.com/v1/messages"
_ids = count()


class Writer:
    def __init__(self, path="captures"):
        self.folder = CaptureFolder(Path(path), Masker(Key(b"test")), Origin("host", 1, "v1"))

    def begin(self, body, session="s", started=1e9, url=URL):
        call = OpenCall(session, f"{next(_ids):016x}", started, Envelope(url), body)
        with suppress(OSError):  # As in the hook, `finish` tries again.
            self.folder.begin(call)
        return call

    def call(self, body, session="s", started=1e9, url=URL, reply=b"{}"):
        self.folder.finish(self.begin(body, session, started, url), Outcome(200, first_byte_ms=900.0), reply)

    def copy(self, records):
        """The calls of a plain log."""
        for each in records:
            request, reply = (json.dumps(each[key]).encode() for key in ("request", "response"))
            self.call(request, each["session"], float(each["ts"]), each["url"], reply)
        return self

    def files(self):
        return sorted(self.folder.path.rglob("*.jsonl"))

    def size(self):
        return sum(file.stat().st_size for file in self.files())


def two_providers():
    """They share a log, and no cache."""
    providers = {Claude: Provider(), Gpt: Provider()}
    providers[Gpt].records, providers[Gpt].now = providers[Claude].records, providers[Claude].now + 1
    return providers


def read_back(path):
    intake = targets.read(Path(path))
    assert intake.problems == []
    assert all(is_whole(call.request) for call in intake.calls)
    return [call.request.raw() for call in intake.calls]


def with_checksum(record):
    """A line of a capture, as docs/reference/formats.md says to make it."""
    fields = {key: value for key, value in record.items() if key != "sum"}
    rest = json.dumps(fields, separators=(",", ":")).encode()[1:] + b"\n"
    return b'{"sum":"%b",%b' % (xxh3_64_hexdigest(rest).encode(), rest)
