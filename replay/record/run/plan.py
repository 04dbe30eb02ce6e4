"""What `replay run` tells its program through the environment. Any Python imports this, so it needs no package."""

import json
import os
import subprocess
from collections.abc import Mapping
from functools import wraps
from typing import Any, NamedTuple

VARIABLE = "REPLAY_RUN"
BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")


class Plan(NamedTuple):
    entry: str
    """The module whose `start(plan)` runs when a Python process starts."""
    folder: str
    journal: str
    swapped: dict[str, tuple[str | None, str]]
    """Variables that a Python process sees as they were, and any other as we set them: (theirs, ours)."""
    servers: list[str]
    """The URLs that we listen on."""
    forced: dict[str, str] = {}  # noqa: RUF012 (a tuple's default)
    """Variables that every process gets, even one that is started with an environment of its own."""
    node_option: str = ""

    @classmethod
    def inherited(cls) -> "Plan":
        return cls(**json.loads(os.environ[VARIABLE]))

    def applied_to(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment for a new process."""
        applied = {**environment, **self.forced, VARIABLE: json.dumps(self._asdict())}
        applied |= {name: ours for name, (theirs, ours) in self.swapped.items() if environment.get(name) == theirs}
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
        original = subprocess.Popen.__init__

        @wraps(original)
        def start(process: Any, *args: Any, **kwargs: Any) -> None:
            if (given := kwargs.get("env")) is not None and (self.forced or VARIABLE in given):
                kwargs["env"] = self.applied_to({os.fsdecode(key): os.fsdecode(given[key]) for key in given})
            original(process, *args, **kwargs)

        subprocess.Popen.__init__ = start  # type: ignore[method-assign,assignment]
