"""The guide's whole story, with a real LangGraph agent and a real llama-server."""

import sys
from pathlib import Path

import pytest

import replay
from tests.support import llama
from tests.support.agent import APIS
from tests.support.commands import PROJECT, run, run_json

PROGRAM = """\
from tests.support.agent import build_agent, chat_model, converse

converse(build_agent(chat_model({api!r}, {url!r}), mistake={mistake!r}), thread="support")
"""
PRICES = '[tool.replay.prices]\n"tiny*" = {input = 3.0, read = 0.3, output = 15.0}\n'


def write_agent(api, url, mistake):
    Path("agent.py").write_text(PROGRAM.format(api=api, url=url, mistake=mistake))


def later_calls(result):
    return [(call["verdict"], [cause["code"] for cause in call["causes"]]) for call in result["calls"][1:]]


@pytest.mark.parametrize("api", APIS)
def test_from_a_clock_in_the_prompt_to_an_offline_rerun(tiny_model, monkeypatch, api):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    Path("pyproject.toml").write_text(PRICES)
    with llama.serve(tiny_model) as url:
        write_agent(api, url, "clock-in-system")
        run("run", "--", sys.executable, "agent.py")
        recorded = run_json("why", "support")
        assert later_calls(recorded) == [("miss", ["volatile-value"])] * 3

        priced = run_json("whatif", "support", "--fix")
        assert priced["saved_usd"] >= recorded["totals"]["lost_usd"] > 0

        resend = ("resend", "support", "--to", url, "--yes", "--rate", "6000")
        again, mended = run_json(*resend), run_json(*resend, "--fix")
        assert later_calls(again) == later_calls(recorded)
        assert later_calls(mended) == [("hit", [])] * 3
        assert mended["calls"][0]["read_tokens"] < 100  # Only the chat template's opening, ahead of the salt.
        assert priced["whatif_hit_rate"] == pytest.approx(mended["totals"]["hit_rate"], abs=0.05)

    write_agent(api, url, None)
    earlier = replay.why().totals
    run("run", "--replies", "support", "--", sys.executable, "agent.py")
    assert replay.why().totals == earlier
    rerun = replay.why(run_json("ls")["sessions"][-1]["session"]).calls
    assert [(call.verdict, call.evidence) for call in rerun[1:]] == [("hit", "predicted")] * 3
