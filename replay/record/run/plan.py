"""What `replay run` tells each process of its program, as JSON in the variable REPLAY_RUN.

Any Python that the program starts imports this, so it uses only the standard library.
"""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

_VARIABLE = "REPLAY_RUN"
_BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")


class Plan(NamedTuple):
    folder: str
    """The capture folder."""
    file_list: str
    """The file in which each process lists the capture files that it starts."""
    privacy_file: str
    """The file in which each process notes the privacy that it asks for."""
    entry: str = ""
    """The module whose `start(plan)` runs when a Python process starts."""
    servers: tuple[str, ...] = ()
    """The URLs of our recording proxies."""
    swapped: Mapping[str, tuple[str | None, str]] = {}
    """Variables that we change, with (the user's value, ours). Python sees the user's, and other programs see ours."""
    forced: Mapping[str, str] = {}
    """Variables that every process gets, in whichever case it spells them."""
    node_option: str = ""
    """What goes first in NODE_OPTIONS."""
    diversion: Mapping[str, Any] = {}
    dummies: Mapping[str, Any] = {}
    """In an offline rerun, these two hold the fields of its `Diversion` and its `Dummies`."""

    @classmethod
    def found_in(cls, environment: Mapping[str, str]) -> "Plan | None":
        try:
            return cls(**json.loads(environment[_VARIABLE]))
        except (KeyError, ValueError, TypeError):  # Not set, or not by us.
            return None

    def applied_to(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment for a new process."""
        applied = {name: self.forced.get(name.upper(), value) for name, value in environment.items()}
        applied |= self.forced
        applied |= {name: ours for name, (theirs, ours) in self.swapped.items() if environment.get(name) == theirs}
        applied[_VARIABLE] = json.dumps(self._asdict())
        for name, first, separator in (("PYTHONPATH", _BOOTSTRAP, os.pathsep), ("NODE_OPTIONS", self.node_option, " ")):
            if not (rest := applied.get(name, "")).startswith(first):
                applied[name] = first + (rest and separator + rest)
        return applied

    def restore_variables(self) -> None:
        """SDKs in this process see the user's own values, while the programs that it starts still get ours."""
        for name, (theirs, ours) in self.swapped.items():
            if os.environ.get(name) == ours:
                del os.environ[name]
                os.environ.update({} if theirs is None else {name: theirs})
                os.putenv(name, ours)  # Inherited by children, and not seen in `os.environ`.


@cache
def current_plan() -> Plan | None:
    """None outside `replay run`. It is remembered, since a program may clear its environment."""
    return Plan.found_in(os.environ)
