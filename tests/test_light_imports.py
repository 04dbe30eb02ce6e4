"""A program that only records, or only diagnoses, loads little."""

import subprocess
import sys

import pytest

from tests.support.commands import SAMPLES

HEAVY = ["textual", "rich", "deepdiff", "genai_prices", "pydantic", "yaml", "uvicorn", "langchain_core"]
RECORD = """
import httpx2, replay
replay.capture()
client = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={})))
client.post("http://127.0.0.1/v1/messages", json={"model": "m", "messages": []})
"""
DIAGNOSE = f"import replay; replay.why({str(SAMPLES / 'clock-in-system.jsonl')!r})"


@pytest.mark.parametrize(
    ("code", "absent"), [(RECORD, [*HEAVY, "click", "replay.analysis"]), (DIAGNOSE, [*HEAVY, "httpx2"])]
)
def test_light_uses_load_nothing_heavy(code, absent):
    for _ in ("fill the price cache", "measure"):
        loaded = subprocess.check_output([sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True)
    assert set(absent).isdisjoint(loaded.split())
