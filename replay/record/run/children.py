"""Keeps a Python program's child processes in the run, even if it gives them an environment of their own.

An offline rerun imports this in any Python, so it uses only the standard library.
"""

import os
import subprocess
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

_Environment = Mapping[Any, Any]


class _Prepared(dict[str, str]):
    """Marks an environment as prepared, so that it is not done twice when `Popen` calls `os.posix_spawn`."""


def prepare_children(environment_for: Callable[[Mapping[str, str]], dict[str, str]]) -> None:
    """From now on each child gets `environment_for` of what it would have got."""

    def prepared(given: _Environment) -> _Prepared:
        if isinstance(given, _Prepared):
            return given
        return _Prepared(environment_for({os.fsdecode(name): os.fsdecode(given[name]) for name in given}))

    def wrap(owner: object, name: str, position: int | None) -> None:
        """`position` is that of the argument `env`, if there is one."""
        if (original := getattr(owner, name, None)) is None:
            return

        @wraps(original)
        def start(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("env") is not None:
                kwargs["env"] = prepared(kwargs["env"])
            elif position is not None and position < len(args) and args[position] is not None:
                args = (*args[:position], prepared(args[position]), *args[position + 1 :])
            else:
                for variable, value in prepared(os.environ).items() - os.environ.items():
                    os.putenv(variable, value)  # Inherited by children, and not seen in `os.environ`.
            return original(*args, **kwargs)

        if owner is os:
            start.__module__ = os.__name__  # Where pickle must find it, as in `pool.map(os.system, commands)`.
        setattr(owner, name, start)

    wrap(subprocess.Popen, "__init__", 11)
    for name in ("execve", "posix_spawn", "posix_spawnp"):
        wrap(os, name, 2)
    for name in ("execv", "system"):
        wrap(os, name, None)
