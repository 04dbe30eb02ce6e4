import json
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from replay.errors import ReplayError
from replay.export.files import export, render
from replay.model import placeholders
from tests.support import planted
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt, Provider, prose
from tests.support.opening import open_target
from tests.support.planted import leaks, sentence

EVERY_OUTPUT = [
    *((kind, content) for kind in ("markdown", "html", "bundle") for content in ("excerpts", "none")),
    ("bundle", "full"),
]
HOSTILE = (
    "``` `x` @octocat #12 <img src=x onerror=alert(1)> </td></style> [a](http://evil.example) | \x1b[2J \u202e \ud83d"
)


def rendered(log, kind="markdown", **options):
    opened = open_target(log)
    return render(opened.diagnosed, opened.calls, kind, **options)[0].decode()


def edited(before, after, builder=Claude):
    chat = builder()
    rest = chat.system
    chat.system = f"{before}\n{rest}"
    chat.turns(3).system = f"{after}\n{rest}"
    return chat.turns(2)


def log_with(text):
    """A session in which `text` is in every part of a call, and each part that can change does."""
    chat = Claude(session=f"s {text}")
    chat.url += f"?note={text}"
    chat.fields = {
        "headers": {"user-agent": text, "anthropic-beta": text},
        "agent": text,
        "release": text,
    }
    chat.system = f"{text}\n{chat.system}"
    chat.tools[0]["input_schema"]["properties"][text] = {"description": text}
    chat.messages[0] = chat.user(text)
    chat.turn()["response"]["content"][0]["text"] = chat.messages[1]["content"][0]["text"] = text
    chat.messages[2]["content"][0]["content"] = f"{prose(100, 1)}{text}\n{prose(100, 2)}"
    chat.turns(2)
    chat.system = "Now " + chat.system
    chat.tools[0]["input_schema"]["properties"][text] = {"description": f"{text} too"}
    chat.tools.append(chat.tool(f"{'n' * 45} {text}"))
    chat.messages[1]["content"][0]["text"] += " again"
    chat.messages[2]["content"][0]["content"] = prose(100, 1)
    chat.fields["headers"] = {"user-agent": text, "anthropic-beta": f"{'b' * 45} {text}"}
    chat.turn()
    chat.turn().update(status=400, response={"type": "error", "error": {"message": f"{'e ' * 140}{text}"}})
    return chat.save()


@pytest.mark.parametrize("secret", planted.SECRETS)
def test_no_secret_is_in_any_format(secret):
    log = log_with(sentence(secret))
    for target in (log, f"{log}:5"):
        opened = open_target(target)
        for kind, content in EVERY_OUTPUT:
            data, told = render(opened.diagnosed, opened.calls, kind, content=content)
            assert leaks(data.decode() + told, planted.SECRETS[secret][1]) == [], (target, kind, content)


def test_the_planted_text_would_be_shown_if_it_were_no_secret():
    log = log_with("harmless words")
    assert rendered(log).count("harmless words") >= 5
    assert all(rendered(log, kind).count("harmless") >= 10 for kind in ("html", "bundle"))


@pytest.mark.parametrize("gap", range(5, 110, 13))
def test_no_half_of_a_secret_is_left_at_the_edge_of_the_context(gap):
    key, filler = planted.CREDENTIALS["anthropic"][1], "-" * gap
    log = edited(f"{key} {filler} red {filler} {key}", f"{key} {filler} blue {filler} {key}").save()
    for kind in ("markdown", "html", "bundle"):
        assert "blue" in (text := rendered(log, kind))
        assert leaks(text, key) == []


@pytest.mark.parametrize(("kind", "content"), EVERY_OUTPUT)
def test_tenants_and_hosts_are_masked_wherever_they_occur(kind, content):
    chat = Claude(session="northwind-ticket")
    chat.url, chat.settings = "https://llm.bigshop.example/v1/messages", {"metadata": {"user_id": "wendeline"}}
    chat.fields = {"tenant": "northwind", "host": "buildbox", "process": 7, "headers": {"x-api-key": "justplainwords"}}
    chat.turns(2).system += "Northwind wendeline buildbox justplainwords"
    assert not re.search(
        "(?i)northwind|bigshop|wendeline|buildbox|justplain", rendered(chat.turns(1).save(), kind, content=content)
    )


def test_indenting_json_for_a_diff_uncovers_nothing():
    before, after = (json.dumps({"pad": "x " * 120, "to": "ada@shop.example", "state": state}) for state in "ab")
    chat = Claude().turns(1)
    chat.messages[2]["content"][0]["content"] = before.replace("@", "\\u0040")
    chat.turns(1).messages[2]["content"][0]["content"] = after.replace("@", "\\u0040")
    log = chat.turns(1).save()
    assert '"to": "[redacted:email:' in rendered(log)
    assert "shop.example" not in rendered(log, "bundle")


def test_a_change_inside_a_masked_value_keeps_its_place_and_says_so():
    log = edited("Call +1 415 555 0173 or help@shop.example", "Call +1 415 555 0199 or help@shop.example").save()
    text = rendered(log)
    before, after = (
        re.findall(placeholders.REDACTED, line) for line in text.splitlines() if line[1:].startswith(" Call")
    )
    assert before[0] != after[0]
    assert before[1] == after[1]
    assert "`system[0].text` is inside a masked value (phone)" in text
    assert before[1][2] not in rendered(log), "each export has a new key"


def test_a_captures_placeholders_do_not_link_exports():
    log = edited("Key [redacted:key:abcd:111111111111].", "Key [redacted:key:abcd:222222222222].").save()
    text = rendered(log, "bundle", content="full")
    assert len(set(re.findall(placeholders.REDACTED, text))) == 2
    assert not re.search("111111111111|222222222222", text)


@pytest.mark.parametrize("kind", ["markdown", "html", "bundle"])
def test_no_content_leaves_no_word_of_the_prompt(kind):
    chat = Gpt().turns(3)
    chat.system = "Zebra " + chat.system
    chat.tools[0]["function"]["parameters"]["properties"]["limit"] = {"type": "integer", "default": 31337}
    chat.tools.append(chat.tool("giraffe"))
    text = rendered(chat.turns(2).save(), kind, content="none")
    assert "tools-changed" in text
    assert "system-changed" in text
    assert not re.search(r"(?i)zebra|giraffe|parcel|warehouse|\bsearch|\blimit\b|\b31337", text)


def test_markdown_has_what_a_maintainer_needs():
    chat = Claude()
    chat.fields = {"headers": {"user-agent": "Anthropic/Python 0.75.0", "request-id": "req_011"}}
    chat.turns(3).system += "Be brief."
    done = run("export", chat.turns(2).save())
    assert done.stdout.startswith("# `miss[system-changed]`: the system prompt changed")
    for fact in ("miss, confirmed", "api.anthropic.com", "claude-sonnet-4-6", "0.75.0", "req_011", "msg_call_a4"):
        assert fact in done.stdout
    assert re.search(r"\*\*Cost:\*\* \$0\.\d+ \([\d,]+ tokens\) on turn 4\n- \*\*Fix:\*\* keep the system", done.stdout)
    assert "\n+ Be brief.\n" in done.stdout
    assert re.findall(r"(?m)^\| \**(\d)", done.stdout) == ["2", "3", "4", "5"]
    assert re.fullmatch(r"Nothing in it matched .* It holds \d+ characters of prompt text.*\n", done.stderr)


def test_captured_text_stays_text_in_markdown():
    chat = edited("plain", HOSTILE)
    chat.session = HOSTILE
    chat.turns(1).tools.append(chat.tool("x") | {"name": HOSTILE})
    text = rendered(chat.turns(1).save())
    tokens = [each for token in MarkdownIt("gfm-like").parse(text) for each in token.children or [token]]
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", text)
    assert {token.content for token in tokens if token.type.startswith("html")} == {"<sub>", "</sub>"}
    assert not {"link_open", "image"} & {token.type for token in tokens}
    assert not any(re.search("[@#<`]", token.content) for token in tokens if token.type == "text")
    assert all(
        any("@octocat" in token.content for token in tokens if token.type == kind) for kind in ("fence", "code_inline")
    )


@pytest.mark.parametrize("kind", ["markdown", "html", "bundle"])
@pytest.mark.parametrize("filler", ["word ", "\u200b", "<\n", "😀 "])
def test_one_finding_is_under_50_kb_however_large_the_change(kind, filler):
    text = rendered(edited(f"a{filler}" * 8000, f"b{filler}{filler}" * 8000).save(), kind)
    assert "system-changed" in text
    assert len(text.encode()) < 50_000


def test_markdown_fits_into_a_github_issue():
    provider = Provider()
    for index in range(70):
        chat = Claude(provider, f"s{index}", index, system_size=5000)
        chat.fields = {"agent": f"agent{index}"}
        chat.turns(1).system += prose(300, index)
        chat.turn()
    text = rendered(provider.save("log.jsonl"))
    assert len(text) < 65_536
    assert text.count("\n## ") + int(re.search(r"(\d+) smaller findings did not fit", text)[1]) == 70


def test_a_healthy_session_is_reported_as_such():
    assert rendered(Claude().turns(3).save()).startswith("# No cache misses")


def test_a_report_says_that_offline_reruns_are_left_out():
    chat = Claude().turns(2)
    chat.session = "chat-rerun-090000-abcd"
    assert "Left out: 1 offline rerun" in run("export", chat.turns(1).save()).stdout


def test_patterns_come_from_the_settings_and_the_command_line():
    Path("pyproject.toml").write_text("[tool.replay]\nmask = ['ORD-\\d+']\n")
    log = edited("ORD-1001 Falcon soon a@shop.example", "ORD-1001 Falcon late a@shop.example").save()
    done = run("export", log, "--mask", "Falcon")
    assert not re.search("ORD-|Falcon", done.stdout)
    assert "Masked 2 matches of your patterns and 1 e-mail address." in done.stderr
    assert "not a regular expression" in run("export", log, "--mask", "(", status=2).stderr


def test_nothing_is_overwritten_without_force():
    log = edited("a", "b").save()
    Path("bug.md").write_text("mine")
    assert "--force" in run("export", log, "-o", "bug.md", status=2).stderr
    assert Path("bug.md").read_text() == "mine"
    assert "Wrote bug.md" in run("export", log, "-o", "bug.md", "--force").stderr
    assert Path("bug.md").read_text().startswith("# ")
    assert "is the log" in run("export", log, "-o", log, "--force", status=2).stderr
    assert "request" in json.loads(log.read_text().splitlines()[0])


def test_a_failed_write_leaves_nothing(monkeypatch, tmp_path):
    opened = open_target(edited("a", "b").save())

    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(ReplayError, match=r"cannot write bug\.md: No space left"):
        export(opened.diagnosed, opened.calls, Path("bug.md"))
    assert [path.name for path in tmp_path.iterdir()] == ["log.jsonl"]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["-o", "bug.pdf"], "end it in .md, .html or .jsonl"),
        (["-o", "nowhere/bug.md"], "cannot write nowhere/bug.md"),
        (["--full"], "--full is for bundles"),
        (["--full", "--no-content", "-o", "bug.jsonl"], "choose one"),
    ],
)
def test_bad_usage_is_explained(arguments, told):
    assert told in run("export", edited("a", "b").save(), *arguments, status=2).stderr


def test_a_gateways_path_and_a_user_id_in_long_metadata_are_masked():
    chat = Claude()
    chat.url = "https://llm.shop.example/acme-prod/v1/messages"
    chat.settings = {"metadata": {"user_id": "customer-weber", "trace": prose(900, "trace")}}
    bundle = rendered(chat.turns(2).save(), "bundle", content="full")
    assert "acme-prod" not in bundle and "weber" not in bundle and "/v1/messages" in bundle


def test_a_random_run_is_masked_but_not_the_calls_own_ids():
    run_, request_id = planted.drawn(30), planted.drawn(32, "0123456789abcdef")
    chat = Claude()
    chat.fields = {"headers": {"x-request-id": request_id}}
    chat.turns(2).system = f"Use {run_} today.\n{chat.system}"
    opened = open_target(chat.turns(1).save())
    for kind, content in EVERY_OUTPUT:
        data, told = render(opened.diagnosed, opened.calls, kind, content=content)
        assert leaks(data.decode(), run_) == []
        assert request_id in data.decode()
        assert content == "none" or "1 random-looking value" in told
