import os
import re
import signal

import pytest
from hypothesis import HealthCheck, settings

from replay.store import disk
from tests.support import llama
from tests.support.server import LoopbackServer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A background job ignores Ctrl+C, and so would the commands that the tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)

_OUTSIDE = re.compile(
    r"(?i)(REPLAY|ANTHROPIC|OPENAI|AZURE|AWS|GOOGLE|GEMINI|CLAUDE|CODEX|PI|LANG(CHAIN|SMITH)|LITELLM)_.*"
    r"|.*_PROXY|NO_COLOR|FORCE_COLOR|PAGER|COLUMNS|LINES|GITHUB_ACTIONS"
)


@pytest.fixture(scope="session", autouse=True)
def _no_outside_credentials(tmp_path_factory):
    """No test sees the user's keys, settings or home folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(_OUTSIDE.fullmatch, list(os.environ)):
            patch.delenv(name)
        home = tmp_path_factory.mktemp("user")
        patch.setenv("HOME", str(home))
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        patch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
        patch.setenv("PYDANTIC_DISABLE_PLUGINS", "1")
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, so the capture folder is `tmp_path / "captures"`."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _healthy_disk(monkeypatch):
    """A busy test machine must not pass for a slow disk."""
    monkeypatch.setattr(disk, "NAP_S", 1)
    monkeypatch.setattr(disk.background, "_slow_since", None)


@pytest.fixture
def server():
    with LoopbackServer() as running:
        yield running


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    if llama.executable() is None:
        pytest.skip("llama-server is not on PATH or in LLAMA_SERVER; .ci/run installs it")
    return llama.write_model(tmp_path_factory.mktemp("model") / "tiny.gguf")


@pytest.fixture
def llama_url(tiny_model):
    """A real llama-server with an empty cache."""
    with llama.serve(tiny_model) as url:
        yield url
