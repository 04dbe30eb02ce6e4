"""Finds what the modules of a package declare, so that a new cause, provider or reader is one file and no list."""

import os
from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from typing import Any


def declared_in(package: str, *, but: Collection[str] = ()) -> list[Any]:
    """The public values of all its modules, each once: by the name of the file, then in the order of the file."""
    folders = import_module(package).__path__
    names = sorted(
        name.removesuffix(".py") for folder in folders for name in os.listdir(folder) if name.endswith(".py")
    )
    return list(
        {
            id(value): value
            for value in _public_values(package, (name for name in names if f"{package}.{name}" not in but))
        }.values()
    )


def _public_values(package: str, modules: Iterable[str]) -> Iterator[Any]:
    for module in modules:
        if not module.startswith("_"):
            yield from (value for name, value in vars(import_module(f"{package}.{module}")).items() if name[0] != "_")
