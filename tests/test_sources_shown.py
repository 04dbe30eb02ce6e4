"""The commit and the caller, and how each interface shows a finding's source."""

import asyncio
import json
import os
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

import replay
from replay.model.call import Frame
from replay.record.stacks import MOST_FRAMES
from replay.testing import StablePrefix
from tests.support import spans
from tests.support.commands import run, run_json
from tests.support.conversations import Claude, prose
from tests.support.hooked import ask, on_disk, recorded
from tests.support.repositories import AUTHOR, commit, git, with_clock, with_endings, write
from tests.support.server import Answer, message
from tests.support.tui import browse

PROMPTS = 'def system(now):\n    return f"Be kind. " * 900 + f"The time is {now}."\n'
GRAPH = """\
import httpx, runpy
from tests.support.server import message

system = runpy.run_path("app/prompts.py")["system"]
client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=message(write=2400))))

def support(history, now):
    local = "a value that only a variable holds"
    request = {"model": "claude-sonnet-4-6", "system": system(now), "messages": history}
    client.post("http://127.0.0.1:9/v1/messages", json=request | {"cache_control": {"type": "ephemeral"}})

history = []
for second in (17, 24, 31):
    history.append({"role": "user", "content": f"Question {second}"})
    support(history, f"10:35:{second}")
    history.append({"role": "assistant", "content": message()["content"]})
"""
SOURCE = 'source: app/prompts.py:2   return f"Be kind. " * 900 + f"The time is {now}."'
CALLER = "caller: app/graph.py:10 in support"


@pytest.fixture
def clock():
    """The id of the commit that brought it."""
    commit({"app/graph.py": GRAPH, "app/prompts.py": 'def system(now):\n    return "Be kind. "\n'})
    brought = commit({"app/prompts.py": PROMPTS}, "Tell the agent the time", "2026-11-02T09:10:00Z")
    commit({"README.md": "The time is {now}."}, "Describe it", "2026-11-02T09:15:00Z")
    return brought


@pytest.fixture
def captured(clock):
    with replay.capture():
        runpy.run_path(os.path.abspath("app/graph.py"))
    return clock


def written_at(target="log.jsonl", **options):
    return replay.why(target, **options).findings[0].written_at


def test_why_shows_the_source_the_commit_and_the_caller(captured):
    text = run("why").stdout
    assert f' {SOURCE}\n  since: {captured[:7]}, 2026-11-02, "Tell the agent the time"\n {CALLER}\n   cost:' in text
    [finding] = run_json("why")["findings"]
    assert finding["called_from"] == {"file": "app/graph.py", "line": 10, "function": "support"}
    assert finding["written_at"] == {
        "file": "app/prompts.py",
        "line": 2,
        "text": PROMPTS.splitlines()[1].strip(),
        "commit": {"id": captured, "date": "2026-11-02", "subject": "Tell the agent the time"},
    }


def test_the_repository_is_the_one_around_or_the_one_named(captured, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir("app")
    assert written_at("../captures").file == "app/prompts.py"
    monkeypatch.chdir(tmp_path_factory.mktemp("other"))
    commit({"prompts.py": PROMPTS})
    assert written_at(tmp_path / "captures") is None  # None of the files on its stack is here.
    assert SOURCE in run("why", tmp_path / "captures", "--repo", tmp_path).stdout
    assert "does not exist" in run("why", "--repo", "gone", status=2).stderr


def test_the_home_folder_is_searched_only_on_request(tmp_path, monkeypatch):
    with_clock().save()
    write({"a.py": PROMPTS})
    assert written_at().commit is None
    monkeypatch.setenv("HOME", str(tmp_path))
    assert written_at() is None
    assert written_at(repo=".").file == "a.py"


def test_a_line_keeps_its_commit_when_it_moves_and_has_none_until_it_is_committed(clock):
    with_clock().save()
    write({"app/prompts.py": "import os\n\n" + PROMPTS})
    assert (written_at().line, written_at().commit.id) == (4, clock)
    write({"app/prompts.py": "", "app/new.py": PROMPTS})
    assert (written_at().file, written_at().commit) == ("app/new.py", None)


def test_a_shallow_clone_blames_no_commit_that_it_cannot_see_behind(clock, tmp_path):
    git("clone", "-q", "--depth=1", tmp_path.as_uri(), "shallow")
    assert written_at(with_clock().save(), repo="shallow").commit is None


@pytest.mark.parametrize(
    ("tags", "pause", "is_between"),
    [
        ({}, 900, True),
        ({}, 10, False),
        ({"v1": "HEAD~2", "v2": "HEAD"}, 10, True),
        ({"v1": "HEAD~", "v2": "HEAD"}, 900, False),
    ],
)
def test_it_says_when_the_commit_lies_between_two_releases(clock, tags, pause, is_between):
    for tag in tags.items():
        git("tag", *tag)
    healthy = Claude()
    healthy.fields = {"release": "1"}
    healthy.turns(3).provider.now += pause
    broken = Claude(healthy.provider, "later", "b")
    broken.fields = {"release": "2"}
    with_clock(chat=broken).save()
    assert written_at().commit.between_releases == (("1", "2") if is_between else None)
    assert ("1, the last healthy release" in run("why", "log.jsonl").stdout) is is_between


def test_no_command_of_the_repository_or_of_the_prompt_is_run(clock):
    write({"trap": "#!/bin/sh\ntouch sprung\ncat\n", ".gitattributes": "* filter=x diff=x\n"})
    os.chmod("trap", 0o755)
    for setting in ("core.fsmonitor", "core.pager", "filter.x.clean", "diff.x.textconv", "diff.external"):
        git("config", setting, "./trap")
    os.utime("app/prompts.py", (1, 1))
    index = Path(".git/index").read_bytes()
    assert written_at(with_clock("--open-files-in-pager=./trap $(./trap). The time is {}.").save()).commit.id == clock
    assert not Path("sprung").exists()
    assert Path(".git/index").read_bytes() == index


def test_git_is_not_run_without_a_finding_and_is_not_needed(clock, monkeypatch):
    write({"bin/git": f"#!/bin/sh\n: > {os.getcwd()}/asked\nexit 1\n"})
    os.chmod("bin/git", 0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    assert not replay.why(Claude().turns(3).save()).findings
    assert not Path("asked").exists()
    assert written_at(with_clock().save()) is None
    assert Path("asked").exists()


def test_langchains_own_middleware_is_named_with_its_version(server):
    def lookup(order: str) -> str:
        """Finds an order."""
        return prose(6000, order)

    for order in "123":
        use = {"type": "tool_use", "id": f"toolu_{order}", "name": "lookup", "input": {"order": order}}
        server.answers.append(Answer(message(write=3000) | {"content": [use], "stop_reason": "tool_use"}))
    server.answers.append(Answer(message(write=3000)))
    model = ChatAnthropic(model="claude-sonnet-4-6", api_key="dummy", base_url=server.url)
    middleware = [
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=2000, keep=1)]),
        AnthropicPromptCachingMiddleware(),
    ]
    agent = create_agent(model, [lookup], system_prompt=prose(9000, "policy"), middleware=middleware)
    with replay.capture():
        agent.invoke({"messages": [("user", "Where are my orders?")]})
    [finding] = [each for each in replay.why().findings if each.code == "history-edited"]
    assert finding.written_at.file == "langchain/agents/middleware/context_editing.py"
    assert '"[cleared]"' in finding.written_at.text
    assert finding.written_at.package == f"langchain {sys.modules['langchain'].__version__}"
    assert finding.called_from.function == "test_langchains_own_middleware_is_named_with_its_version"


def test_a_stack_is_stored_once_and_holds_no_variable_and_no_whole_path(captured, tmp_path):
    assert {call.origin.stack.frames[0] for call in recorded()} == {Frame("app/graph.py", 10, "support")}
    assert on_disk().count("app/graph.py") <= 4  # Two frames, and the spare copy.
    assert "only a variable" not in on_disk()
    assert str(tmp_path) not in on_disk()


def test_only_the_innermost_frames_are_kept():
    def deep(levels):
        return deep(levels - 1) if levels else ask()

    with replay.capture():
        deep(50)
    assert [frame.function for frame in recorded()[0].origin.stack.frames] == ["ask", *["deep"] * (MOST_FRAMES - 1)]


def test_whoever_started_the_event_loop_is_not_the_caller():
    async def handle():
        ask()

    with replay.capture():
        asyncio.run(handle())
    assert [frame.function for frame in recorded()[0].origin.stack.frames] == ["ask", "handle"]


@pytest.mark.parametrize(
    "keys",
    [("code.file.path", "code.line.number", "code.function.name"), ("code.filepath", "code.lineno", "code.function")],
)
def test_a_trace_gives_the_source_and_the_caller(clock, keys):
    records = with_clock().provider.records
    library = dict(zip(keys, ("/srv/lib/site-packages/sdk/api.py", 7, "create"), strict=True))
    own = dict(zip(keys, ("/home/ann/shop/app/graph.py", 10, "support"), strict=True))
    calls = [
        spans.span(
            f"chat {n}",
            spans.anthropic_call(each["request"], each["response"]) | library,
            parent="run",
            started=each["ts"],
        )
        for n, each in enumerate(records)
    ]
    Path("trace.json").write_text(json.dumps(spans.batch(spans.span("run", own), *calls)))
    text = run("why", "trace.json").stdout
    assert SOURCE in text
    assert CALLER in text
    os.mkdir("empty")
    assert "Caller:** graph.py:10" in (report := run("export", "trace.json", "--repo", "empty").stdout).replace("`", "")
    assert "/home/ann" not in report


def test_github_annotations_point_at_the_line_and_hold_no_secret():
    secret = "sk-ant-api03-" + "Qx7fK2mZ9p" * 6
    commit({"a,b.py": f'x, key = f"The time is {{now}}.", "{secret}"\n'})
    lines = run("check", with_clock().save(), "--format", "github", status=1).stdout.splitlines()[1:]
    assert lines
    assert all(" file=a%2Cb.py,line=1,title=" in line and secret[10:] not in line for line in lines)


def test_stable_prefix_names_the_source(clock):
    guard = StablePrefix(Path("captures"))
    with guard.capture():
        runpy.run_path("app/graph.py")
    assert SOURCE in guard.failure()
    assert CALLER in guard.failure()


@pytest.mark.parametrize("name", ["report.md", "report.html", "report.jsonl"])
def test_an_export_has_the_place_and_the_commit_and_none_of_their_words(captured, tmp_path, name):
    run("export", "-o", name)
    text = run("why", name).stdout if name.endswith("jsonl") else Path(name).read_text()
    assert all(each in text for each in ("app/prompts.py:2", captured[:7], "app/graph.py:10"))
    assert not any(each in Path(name).read_text() for each in (AUTHOR, "Tell the agent", "{now}", str(tmp_path)))


def test_source_text_stays_text():
    write({"a\x1b[2J.py": 'x = "Never promise a refund before the parcel is back."  # \x1b[31m\n'})
    text = run("why", with_endings("", "Never promise a refund before the parcel is back.").save()).stdout
    assert "source: a" in text
    assert "\x1b" not in text


async def test_the_tui_shows_the_source_and_opens_the_editor_there(captured, tmp_path, monkeypatch):
    write({"editor": '#!/bin/sh\necho "$@" > opened\n'})
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", "sh ./editor")
    async with browse("captures") as tui:
        monkeypatch.setattr(tui.app, "suspend", nullcontext)
        assert CALLER in await tui.until("source: app/prompts.py:2")
        await tui.press("E")
        monkeypatch.setenv("EDITOR", "no-such-editor")
        assert "Cannot open the editor" in await tui.press("E")
    assert Path("opened").read_text() == f"+2 {tmp_path.resolve()}/app/prompts.py\n"
