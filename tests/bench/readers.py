"""`replay why` on the same few or many calls, in each format."""

import gzip
import json
import shutil
import subprocess

from tests.bench.tools import REPLAY, WORK, row, timed
from tests.support import downloads, foreign_logs, transcripts
from tests.support.conversations import Claude, Gpt, Provider

_TRANSCRIPTS = (transcripts.ClaudeCode, transcripts.Codex, transcripts.Pi, transcripts.GeminiCli)
_DOWNLOADS = {"langfuse": downloads.observations, "langsmith": downloads.runs, "mlflow": downloads.mlflow_2_rows}


def _chats(kind, sessions, turns):
    """The last of several conversations in one log. One in ten has its system prompt edited."""
    provider = Provider()
    for number in range(sessions):
        chat = kind(provider, f"chat-{number}", f"s{number}-").turns(turns - 1)
        chat.system += " Be brief." * (number % 10 == 0)
        chat.turn()
    return chat


def _write(folder, sessions, turns):
    """A folder for each format."""

    def place(name):
        (folder / name).mkdir(parents=True)
        return folder / name

    records, gpt = _chats(Claude, sessions, turns).provider.records, _chats(Gpt, sessions, turns)
    for name, convert in foreign_logs.FORMATS.items():
        foreign_logs.save(place(name), name, convert(records))
    (place("gzip") / "log.jsonl.gz").write_bytes(gzip.compress(foreign_logs.lines(records).encode()))
    foreign_logs.save(place("bodies"), "bodies", [each["request"] for each in records])
    batch = [{"custom_id": str(number), "params": each["request"]} for number, each in enumerate(records)]
    for number, each in enumerate(records):
        batch.append({"custom_id": str(number), "result": {"type": "succeeded", "message": each["response"]}})
    (place("batch") / "input.jsonl").write_text(foreign_logs.lines(batch[: len(records)]))
    (folder / "batch" / "results.jsonl").write_text(foreign_logs.lines(batch[len(records) :]))
    for name, rows in _DOWNLOADS.items():
        (place(name) / "log.jsonl").write_text("".join(json.dumps(each, default=str) + "\n" for each in rows(gpt)))
    for kind in _TRANSCRIPTS:
        for number in range(sessions):
            chat = kind(start=transcripts.START + number * 600).calls(turns - 1)
            chat.call(read=None if number % 10 else 0).save(folder / kind.__name__ / f"{chat.id}.jsonl")
    bundle = place("bundle") / "bundle.jsonl"
    subprocess.run([REPLAY, "export", folder / "plain", "--full", "-o", bundle], check=True, capture_output=True)


def readers():
    small, large = WORK / "formats-4", WORK / "formats-3000"
    for folder, shape in ((small, (1, 4)), (large, (300, 10))):
        if not folder.exists():
            shutil.rmtree(draft := WORK / "unfinished-formats", ignore_errors=True)
            _write(draft, *shape)
            draft.rename(folder)
    for each in sorted(large.iterdir()):
        few, many = (timed(REPLAY, "why", folder / each.name, runs=3) for folder in (small, large))
        size = sum(file.stat().st_size for file in each.iterdir()) / 1e6
        row(f"{each.name}, {size:.0f} MB", f"{few.seconds:.2f} s on 4 calls, {many.seconds:.2f} s on 3,000")
