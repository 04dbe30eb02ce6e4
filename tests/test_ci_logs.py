"""What `check` prints ends up in a CI log, which many people read and whose runner obeys commands in it."""

import re

import pytest

from tests.support.commands import run
from tests.support.conversations import Claude
from tests.support.planted import SECRETS, leaks, sentence

FORGERY = "\n::error::forged ##[error]forged"


def obeyed(done):
    return [line for line in (done.stdout + done.stderr).splitlines() if re.match(r"\s*::error::|.*##\[", line)]


@pytest.mark.parametrize("field", ["agent", "session", "release"])
@pytest.mark.parametrize("name", [f"a{FORGERY}", FORGERY.strip()])
def test_a_name_cannot_forge_an_annotation(field, name):
    chat = Claude()
    chat.fields[field] = name
    chat.turns(2).system += "Be brief."
    log = chat.turns(1).save()
    Claude(chat.provider, "other", "b").turns(1).save()
    commands = [
        (2, "check", log, "--agent", "nobody"),
        (2, "why", "nothing", "--in", log),
        (1, "check", log, "--format", "github"),
        (1, "check", log, "--json"),
        (0, "ls", log),
        (0, "why", log),
        (0, "import", log),
    ]
    for status, *words in commands:
        assert obeyed(run(*words, status=status)) == []


def test_a_files_name_cannot_forge_one_either(tmp_path):
    Claude().turns(2).save(tmp_path / "log.jsonl")
    (tmp_path / f"broken{FORGERY}.jsonl").write_text("{")
    done = run("check", tmp_path)
    assert ("forged" in done.stderr, obeyed(done)) == (True, [])


@pytest.mark.parametrize("kind", ["anthropic", "bearer", "assigned-password", "private-key", "email", "card"])
@pytest.mark.parametrize("form", ["text", "github"])
def test_an_alert_on_an_unmasked_log_quotes_no_secret(kind, form):
    chat = Claude()
    rest = chat.system
    for turn in range(2):
        chat.system = f"09:00:0{turn} {sentence(kind)} 09:00:0{turn}\n{rest}"
        chat.turn()
    printed = run("check", chat.save(), "--format", form, status=1).stdout
    assert "09:00:01" in printed
    assert leaks(printed, SECRETS[kind][1]) == []


def test_a_key_that_an_error_quotes_is_not_printed():
    chat, key = Claude(), SECRETS["openai"][1]
    chat.turn().update(status=401, response={"error": {"message": f"Incorrect API key provided: {key}"}})
    printed = run("check", chat.save(), status=2).stderr
    assert ("Incorrect API key" in printed, leaks(printed, key)) == (True, [])
