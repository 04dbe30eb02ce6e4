"""The environment of each process of a rerun."""

import json
import os
from collections.abc import Mapping
from functools import wraps
from typing import Any

from replay.record.run.plan import Plan
from replay.rerun.offline.dummies import Dummies

_PRESET = "REPLAY_PRESET"
"""Tells a child which dummies for `.env` keys were set in advance, and by which process."""


def offline_environment(plan: Plan, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment for a new process: providers' keys are dummies, and NO_PROXY is empty.

    So all its requests meet the filtering proxy, which applies the user's NO_PROXY itself. Python still sees the user's
    value, since its model calls are diverted before they meet any proxy.
    """
    spellings = {"no_proxy", "NO_PROXY", *(name for name in environment if name.lower() == "no_proxy")}
    plan = plan._replace(swapped={**plan.swapped, **{name: (environment.get(name), "") for name in spellings}})
    dummies = Dummies(**plan.dummies)
    applied = {name: dummies.without_keys(name, value) for name, value in plan.applied_to(environment).items()}
    preset = {name: dummy for name, dummy in dummies.in_files.items() if name not in environment}
    return applied | preset | {_PRESET: json.dumps([os.getpid(), preset])}


def keep_keys_out(plan: Plan) -> None:
    """Replace providers' keys in this process's `os.environ`: now, and whenever one is put there later."""
    dummies, original = Dummies(**plan.dummies), type(os.environ).__setitem__

    @wraps(original)
    def assign(environment: Any, name: Any, value: Any) -> None:
        is_text = isinstance(name, str) and isinstance(value, str)
        original(environment, name, dummies.without_keys(name, value) if is_text else value)

    type(os.environ).__setitem__ = assign  # type: ignore[method-assign]
    # Python now needs no dummy in advance, and one could make it choose another provider. So drop those, unless a
    # program between their setter and us, such as `uv run --env-file`, may have meant us to have the key.
    setter, preset = json.loads(os.environ.pop(_PRESET, "[null, {}]"))
    if setter in (os.getpid(), os.getppid()):
        for name, _ in preset.items() & os.environ.items():
            del os.environ[name]
    os.environ.update({name: value for name, value in os.environ.items() if dummies.without_keys(name, value) != value})
