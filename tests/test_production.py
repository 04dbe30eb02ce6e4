"""Sampling, masking, hashes-only and tenants."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import replay
from tests.support.commands import PROJECT
from tests.support.conversations import WORDS, Claude, Gpt, Provider
from tests.support.hooked import URL, ask, asked, changes, on_disk, question, recorded, send

EMAIL = "ada@example.com"


def diagnosed(folder):
    return [(call.verdict, [(cause.code, cause.path) for cause in call.causes]) for call in replay.why(folder).calls]


def test_processes_with_different_keys_sample_the_same_whole_sessions():
    source = """
import replay
from tests.support.hooked import ask
replay.capture(sample=0.25)
for number in [*range(200)] * 2:
    with replay.session(f"user-{number}"):
        ask()
"""
    for host in "12":
        settings = dict.fromkeys(("REPLAY_DIR", "REPLAY_KEY", "PYTHONHASHSEED"), host) | {"PYTHONPATH": str(PROJECT)}
        subprocess.run([sys.executable, "-c", source], env=os.environ | settings, check=True)
    first, second = ([call.session for call in recorded(host)] for host in "12")
    assert first == second
    assert 35 <= len(set(first)) == len(first) / 2 <= 65


def test_a_rate_of_zero_writes_nothing():
    with replay.capture(sample=0):
        ask()
    assert not Path("captures").exists()


@pytest.mark.parametrize(
    "options", [{"sample": 10}, {"sample": float("nan")}, {"mask": ["("]}, {"on_change": httpx.AsyncClient.aclose}]
)
def test_bad_options_are_refused_at_the_start(options):
    with pytest.raises(replay.ReplayError):
        replay.capture(**options)


@pytest.mark.parametrize("option", ["mask", "hashes_only"])
def test_personal_data_reaches_no_part_of_the_disk(option):
    def fail(request):
        raise httpx.ConnectError(f"no route for {EMAIL}")

    def echo(request):
        return httpx.Response(400, json={"error": {"message": f"bad {EMAIL}"}}, headers={"request-id": EMAIL})

    url, body = f"{URL}?user=ada%40example.com", question(f"I am {EMAIL}") | {"metadata": {"user_id": EMAIL}}
    with replay.capture(**{option: True}), replay.session(f"chat of {EMAIL}", agent=EMAIL, tenant=EMAIL):
        assert EMAIL in httpx.Client(transport=httpx.MockTransport(echo)).post(url, json=body).text
        with pytest.raises(httpx.ConnectError):
            httpx.Client(transport=httpx.MockTransport(fail)).post(url, json=question())
    assert "example.com" not in on_disk()
    assert [call.error[:8] for call in replay.why().calls] == ["HTTP 400", "ConnectE"]
    assert ("no route" in on_disk()) == (option == "mask")


def test_masked_values_stay_equal_or_unequal_and_users_add_their_own():
    Path("pyproject.toml").write_text("[tool.replay]\nmask = ['ORD-\\d+']\n")
    with replay.capture(mask=[r"Room \d+"]):
        for text in (EMAIL, EMAIL, "bob@example.com", "ORD-1234 in Room 101"):
            ask(text)
    first, again, other, own = map(asked, recorded())
    assert first == again != other
    assert own.count("[redacted:custom:") == 2


@pytest.mark.parametrize("agent", [Claude, Gpt])
def test_hashes_alone_give_verdict_and_place_across_hosts(monkeypatch, agent):
    chat = agent()
    chat.system += "It is 09:41:07."
    chat.turns(2).system = chat.system.replace(":07", ":52")
    chat.turns(2).tools.reverse()
    chat.turns(1).system += " Be brief."
    chat.turns(2)
    monkeypatch.setenv("REPLAY_KEY", "shared by the hosts")
    for record in chat.provider.records:
        monkeypatch.setenv("XDG_CONFIG_HOME", str(Path(f"host-{record['ts']}").absolute()))
        with replay.capture("hidden", hashes_only=True):
            send(record)
        with replay.capture("full"):
            send(record)
    assert diagnosed("hidden") == diagnosed("full")
    codes = [code for _, causes in diagnosed("hidden") for code, _ in causes]
    assert codes == ["volatile-value", "tools-reordered", "system-changed"]
    assert [word for word in (*WORDS, "09:41", "shared by") if word in on_disk("hidden")] == []


@pytest.mark.parametrize("sessions", [("chat", "chat"), ("one", "two")])
def test_tenants_are_never_compared(sessions):
    provider = Provider()
    for second, (session, tenant) in enumerate(zip(sessions, ("north", "south"), strict=True)):
        chat = Claude(provider, session)
        chat.system += f"It is 09:41:0{second}."
        chat.fields = {"tenant": tenant}
        chat.turn()
    assert changes(chat) == []
    assert [call.parent for call in replay.why().calls] == [None, None]
