"""Imports flow one way, and a program that only records loads little."""

import ast
import subprocess
import sys

import pytest

from tests.support.commands import PROJECT, SAMPLES

LAYERS = [
    {"errors", "garbage"},
    {"dialects"},
    {"store"},
    {"analysis"},
    {"loading"},
    {"record"},
    {"rerun"},
    {"report"},
    {"tui"},
    {"testing"},
    {"cli", "pytest_plugin"},
    {"__init__", "__main__"},
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_module_imports_from_a_later_layer():
    wrong = []
    for path in (PROJECT / "replay").rglob("*.py"):
        layer = path.relative_to(PROJECT / "replay").parts[0].removesuffix(".py")
        used = (name.split(".")[1] for name in imports_of(path) if name.startswith("replay."))
        wrong += [f"{path.relative_to(PROJECT)} imports {other}" for other in used if RANKS[other] > RANKS[layer]]
    assert wrong == []


def test_the_analysis_does_no_io():
    used = {name.split(".")[0] for path in (PROJECT / "replay" / "analysis").rglob("*.py") for name in imports_of(path)}
    assert used.isdisjoint({"os", "sys", "io", "pathlib", "socket", "subprocess", "logging", "httpx2", "genai_prices"})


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
