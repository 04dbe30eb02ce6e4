"""Lists what is masked in files that should hold no secrets, so that each can be judged.

usage: python tests/tools/false_masks.py [--export] FOLDER...
"""

import gzip
import json
import re
import sys
from pathlib import Path

from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model import placeholders

SUFFIXES = {".py", ".js", ".ts", ".pm", ".pod", ".md", ".rst", ".txt", ".yaml", ".yml", ".toml", ".json", ".sh", ".xml"}
LARGEST = 300_000


class Witness(Masker):
    """Remembers what each placeholder stands for."""

    def __init__(self, *patterns):
        super().__init__(Key(b"measure"), *patterns)
        self.values = {}

    def placeholder(self, kind, value):
        self.values[made := super().placeholder(kind, value)] = value
        return made


def bodies(path):
    """A log's calls as they are, and any other file as a tool's result."""
    if path.name.endswith((".jsonl", ".jsonl.gz")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        yield from data.splitlines()
    elif path.suffix in SUFFIXES and path.stat().st_size <= LARGEST:
        yield json.dumps({"content": path.read_text(errors="replace")}, ensure_ascii=False).encode()


def main(arguments):
    if "--export" in arguments:
        from replay.masking.exported import EXPORTED

        masker = Witness(EXPORTED)
    else:
        masker = Witness()
    size = files = touched = count = 0
    folders = [Path(each) for each in arguments if each != "--export"]
    for path in sorted(path for folder in folders for path in folder.rglob("*") if path.is_file()):
        found = {}
        for body in (read := list(bodies(path))):
            size += len(body)
            masked = masker.body(body).decode(errors="replace")
            for each in re.finditer(placeholders.REDACTED, masked):
                found.setdefault(each[0], (each["kind"], masked[max(each.start() - 45, 0) : each.start()]))
        for placeholder, (kind, before) in found.items():
            print(f"{path.name}\t{kind}\t{before}«{masker.values.get(placeholder, '')[:60]!r}»")
        files, touched, count = files + bool(read), touched + bool(found), count + len(found)
    print(f"{count} values in {touched} of {files} files, {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1:])
