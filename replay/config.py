"""The user's settings: `[tool.replay]` in pyproject.toml, or a file of its own named by REPLAY_CONFIG."""

import os
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from replay.errors import ReplayError
from replay.model.rules import Rule, Rules

Rate = Annotated[float, Meta(ge=0, le=1)]
_MAY_HOLD_OUR_TABLE = r"tool\W*(replay|[]=])"  # `[tool.replay]`, or a table `tool` that could have it as a key.


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars per million tokens. Writes cost as much as input unless given."""

    input: float
    read: float
    output: float = 0
    write: float | None = None
    write_long: float | None = None


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    rules: tuple[Rule, ...] = ()
    prices: dict[str, Price] = {}
    """By model name, in which `*` matches anything."""
    mask: tuple[str, ...] = ()
    """Regular expressions for personal data of the user's own kinds."""
    accept: tuple[str, ...] = ()
    """Causes that are meant, and fail neither `replay check` nor a test."""
    warn_below: Rate | None = None
    critical_below: Rate | None = None


def load_config() -> Config:
    named = os.environ.get("REPLAY_CONFIG")
    path = Path(named) if named else _nearest_pyproject()
    try:
        text = path.read_text(encoding="utf-8-sig") if path else ""
        if not named and not re.search(_MAY_HOLD_OUR_TABLE, text):  # Importing the parser would slow every command.
            return Config()
        import tomllib

        table = tomllib.loads(text)
        config = msgspec.convert(
            table.get("tool", {}).get("replay", {}) if "tool" in table or not named else table, Config
        )
        for rule in config.rules:
            msgspec.convert(rule.set, Rules)
        for pattern in config.mask:
            re.compile(pattern)
    except re.error as error:
        raise ReplayError(f"cannot use the settings in {path}: mask {error.pattern!r}: {error}") from error
    except (OSError, ValueError) as error:
        raise ReplayError(f"cannot use the settings in {path}: {error}") from error
    return config


def _nearest_pyproject() -> Path | None:
    here = Path.cwd()
    return next((found for folder in (here, *here.parents) if (found := folder / "pyproject.toml").is_file()), None)
