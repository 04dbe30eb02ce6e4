"""What `replay run` tells its program through the environment. Any Python imports this, so it needs no package."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

VARIABLE = "REPLAY_RUN"
BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")


class Plan(NamedTuple):
    entry: str
    """The module whose `start(plan)` runs when a Python process starts."""
    folder: str
    journal: str
    wishes: str
    """The file in which a process notes the privacy that it asks for."""
    swapped: dict[str, tuple[str | None, str]]
    """Variables that a Python process sees as they were, and any other as we set them: (theirs, ours)."""
    servers: list[str]
    """The URLs that we listen on."""
    forced: dict[str, str] = {}  # noqa: RUF012 (a tuple's default)
    """Variables that every process gets, in whichever case it spells them."""
    node_option: str = ""

    @classmethod
    def inherited(cls) -> "Plan":
        return cls(**json.loads(os.environ[VARIABLE]))

    @classmethod
    def found_in(cls, environment: Mapping[str, str]) -> "Plan | None":
        return cls(**json.loads(environment[VARIABLE])) if environment.get(VARIABLE) else None

    def applied_to(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment for a new process."""
        applied = {name: self.forced.get(name.upper(), value) for name, value in environment.items()} | self.forced
        applied |= {name: ours for name, (theirs, ours) in self.swapped.items() if environment.get(name) == theirs}
        applied[VARIABLE] = json.dumps(self._asdict())
        for name, first, separator in (("PYTHONPATH", BOOTSTRAP, os.pathsep), ("NODE_OPTIONS", self.node_option, " ")):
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
