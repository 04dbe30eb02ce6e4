"""Wraps libraries' methods once they are imported, and puts them back."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

Adapter = Callable[[ModuleType, "Patcher"], None]


class Patcher:
    """An import hook, so that recording imports no library that the program does not."""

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
            # Under another tool's wrapper ours stays, and passes calls through.
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)
                del self._wrapped[owner, name]

    def wrap(self, owner: type, name: str, make_wrapper: Callable[[Any], Any]) -> None:
        if (owner, name) not in self._wrapped:
            original = getattr(owner, name)
            wrapper = make_wrapper(original)
            self._wrapped[owner, name] = (original, wrapper)
            setattr(owner, name, wrapper)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._adapters or name in self._finding:
            return None
        self._finding.add(name)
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
