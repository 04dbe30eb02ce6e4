"""`replay run` puts this folder on PYTHONPATH, so every Python process starts here, whatever its version."""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(_HERE)))


def _join_the_run() -> None:
    """A process that cannot load replay is left as it is, and so reaches the proxy."""
    if "REPLAY_RUN" not in os.environ or sys.hexversion < 0x030B0000:
        return
    try:
        _load_replay()
        plan = import_module("replay.record.run.plan").current_plan()
        import_module(plan.entry).start(plan)
    except ImportError:
        for name in [name for name in sys.modules if name.partition(".")[0] == "replay"]:
            del sys.modules[name]


def _load_replay() -> None:
    """Import the copy that started the run, since another version might not follow its plan or its privacy."""
    program = sys.argv[0]
    first_on_path = os.curdir if program in ("", "-", "-c", "-m") else os.path.dirname(os.path.realpath(program))
    specs = (PathFinder.find_spec("replay", [first_on_path]), find_spec("replay"))
    installed = next((spec.origin for spec in specs if spec and spec.origin), None)
    if installed and not os.path.exists(os.path.join(os.path.dirname(installed), "record", "run", "plan.py")):
        raise ImportError("the program has a module of its own by this name")
    spec = spec_from_file_location("replay", os.path.join(_PACKAGE, "__init__.py"))
    if spec and spec.loader and "replay" not in sys.modules:
        sys.modules["replay"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["replay"])


def _run_users_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize")
    if spec:
        sys.modules["sitecustomize"] = module_from_spec(spec)
        if spec.loader:
            spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    try:
        _join_the_run()
    finally:
        _run_users_sitecustomize()
