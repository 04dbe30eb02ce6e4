"""Finds what the modules of a package declare, so that a new cause, provider or reader is one file and no list."""

import os
from importlib import import_module
from typing import Any


def declared_in(package: str, *, but: str = "") -> list[Any]:
    """The public values of its modules, each once, in order of file name. `but` is the module that asks."""
    files = sorted(name for folder in import_module(package).__path__ for name in os.listdir(folder))
    names = (f"{package}.{file[:-3]}" for file in files if file.endswith(".py") and not file.startswith("_"))
    modules = (vars(import_module(name)) for name in names if name != but)
    return list({id(value): value for module in modules for name, value in module.items() if name[0] != "_"}.values())
