"""The `stable_prefix` fixture. Every pytest run imports this file, so the rest is loaded only on use."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from replay.testing import StablePrefix

_GUARD = pytest.StashKey["StablePrefix"]()


@pytest.fixture
def stable_prefix(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator["StablePrefix"]:
    """Capture this test's calls to a model, and fail it if one changes the prefix of an earlier one."""
    from replay.testing import StablePrefix

    guard = request.node.stash[_GUARD] = StablePrefix(tmp_path_factory.mktemp("replay"))
    with guard.capture():
        yield guard


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Judged here and not in the fixture's teardown, where a failure would be an error beside a passed test."""
    result = yield
    if _GUARD in item.stash and (failure := item.stash[_GUARD].failure()):
        raise pytest.fail.Exception(failure, pytrace=False)
    return result
