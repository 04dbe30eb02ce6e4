"""Replaces methods of libraries as soon as they are imported, and puts the originals back."""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

Adapter = Callable[[ModuleType, "Patcher"], None]


class Patcher:
    """Runs each adapter on its module. It is an import hook, so it imports no library that the program does not."""

    def __init__(self, adapters: dict[str, Adapter], warn: Callable[[Exception], None]) -> None:
        self._adapters = adapters
        self._warn = warn
        self._wrapped: dict[tuple[type, str], tuple[Any, Any]] = {}
        self._finding: set[str] = set()

    def install(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in self._adapters:
            if module := sys.modules.get(name):
                self._adapt(name, module)

    def uninstall(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for (owner, name), (original, wrapper) in list(self._wrapped.items()):
            # If another tool has wrapped our wrapper since, ours must stay. It then only passes calls through.
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)
                del self._wrapped[owner, name]

    def replaces(self, owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
        """A decorator that puts a function in place of the method `owner.name`, unless we have replaced it already."""

        def replace(wrapper: Callable[..., Any]) -> None:
            if (owner, name) not in self._wrapped:
                original = getattr(owner, name)
                self._wrapped[owner, name] = (original, wrapper)
                setattr(owner, name, wraps(original)(wrapper))

        return replace

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._adapters or name in self._finding:
            return None
        self._finding.add(name)  # `find_spec` asks every finder, and so this one again.
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _ThenAdapt(spec.loader, lambda module: self._adapt(name, module))  # type: ignore[assignment]
        return spec

    def _adapt(self, name: str, module: ModuleType) -> None:
        try:
            self._adapters[name](module, self)
        except Exception as error:
            self._warn(error)


class _ThenAdapt:
    """Loads a module with its real loader, and then adapts it."""

    def __init__(self, loader: Any, adapt: Callable[[ModuleType], None]) -> None:
        self._loader = loader
        self._adapt = adapt

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._adapt(module)
