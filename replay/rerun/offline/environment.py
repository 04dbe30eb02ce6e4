"""The environment of each process of a rerun. It needs no package."""

import json
import os
from collections.abc import Mapping
from functools import wraps
from typing import Any

from replay.record.run.plan import Plan
from replay.rerun.offline.dummies import VARIABLE, Dummies

_AHEAD_OF_TIME = "REPLAY_AHEAD"


def offline_environment(plan: Plan, environment: Mapping[str, str]) -> dict[str, str]:
    """No key of a provider, and no host that is exempt from the gate, which itself goes straight to those that were.

    Python still sees its own exemptions, since its model calls are diverted before they meet a proxy.
    """
    spellings = {"no_proxy", "NO_PROXY", *(name for name in environment if name.lower() == "no_proxy")}
    plan = plan._replace(swapped=plan.swapped | {name: (environment.get(name), "") for name in spellings})
    dummies = _dummies_of(plan)
    applied = {name: dummies.without_keys(name, value) for name, value in plan.applied_to(environment).items()}
    ahead = {name: dummy for name, dummy in dummies.in_files.items() if name not in environment}
    return applied | ahead | {_AHEAD_OF_TIME: json.dumps([os.getpid(), ahead])}


def keep_keys_out(plan: Plan) -> None:
    """Also those that this process loads later, from whichever file."""
    dummies, original = _dummies_of(plan), type(os.environ).__setitem__

    @wraps(original)
    def assign(environment: Any, name: Any, value: Any) -> None:
        is_text = isinstance(name, str) and isinstance(value, str)
        original(environment, name, dummies.without_keys(name, value) if is_text else value)

    type(os.environ).__setitem__ = assign  # type: ignore[method-assign]
    # So Python needs no dummy ahead of time, which could make it choose another provider. But a program between our
    # starter and us, such as `uv run --env-file`, may have meant us to have it.
    starter, ahead = json.loads(os.environ.pop(_AHEAD_OF_TIME, "[null, {}]"))
    if starter in (os.getpid(), os.getppid()):
        for name, _ in ahead.items() & os.environ.items():
            del os.environ[name]
    os.environ.update({name: value for name, value in os.environ.items() if dummies.without_keys(name, value) != value})


def _dummies_of(plan: Plan) -> Dummies:
    return Dummies(**json.loads(plan.forced[VARIABLE]))
