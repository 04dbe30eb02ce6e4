"""Where in the program a call to a model is made. No variable is ever read."""

import os
import sys
from functools import lru_cache
from pathlib import Path
from types import FrameType

from replay.model.call import Frame, Stack

MOST_FRAMES = 8  # The innermost says who called. The others only help to choose among files that hold one text.
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_NOT_THE_USERS = tuple(
    os.path.join(os.path.dirname(file), "")
    for file in (os.__file__, sys.executable or os.__file__, os.path.dirname(__file__))
)
_EVENT_LOOP = os.path.join("asyncio", "runners.py"), os.path.join("asyncio", "base_events.py")
_LOOP = "<loop>"

_Owner = tuple[str, str]
"""Of a file: its path if it is the user's own, or else its package's name. Both are empty for Python's and ours."""
_owners: dict[str, _Owner] = {}


def current_stack() -> Stack:
    own, packages, last = list[tuple[str, int, str]](), dict[str, None](), ""
    is_below_loop = False
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        path, package = _owners.get(code.co_filename) or _owner(code.co_filename)
        if package is _LOOP:
            is_below_loop = True
        elif is_below_loop and (path or package):
            # A loop runs tasks of all kinds. Whoever started it made this call only through a wrapper such as run_sync.
            if package not in packages:
                break
            is_below_loop = False
        elif path:
            own.append((path, frame.f_lineno, code.co_name))
        elif package and package is not last:
            packages[last := package] = None
        frame = frame.f_back
    return _stack(tuple(own[:MOST_FRAMES]), tuple(packages))


@lru_cache(maxsize=256)
def _stack(own: tuple[tuple[str, int, str], ...], packages: tuple[str, ...]) -> Stack:
    return Stack(tuple(Frame(path, line or 0, function) for path, line, function in own), packages)


def _owner(filename: str) -> _Owner:
    if filename.startswith("<"):  # Made by `exec`, so there may be any number of them.
        return "", ""
    parts = Path(filename).parts
    inside = max((index + 1 for index, part in enumerate(parts[:-1]) if part in _PACKAGE_FOLDERS), default=0)
    if filename.endswith(_EVENT_LOOP):
        owner = "", _LOOP
    elif inside and not filename.startswith(_NOT_THE_USERS[-1]):
        # Google's libraries share one top folder.
        name = ".".join(parts[inside : inside + (2 if parts[inside] == "google" else 1)])
        owner = "", sys.intern(name.removesuffix(".py"))
    else:
        owner = "" if filename.startswith(_NOT_THE_USERS) else _short_path(Path(os.path.abspath(filename))), ""
    _owners[filename] = owner
    return owner


def _short_path(file: Path) -> str:
    """From its repository, or else the working folder. A whole path would name the user, and fit no other machine."""
    root = next((folder for folder in file.parents if os.path.exists(folder / ".git")), None) or Path.cwd()
    return file.relative_to(root).as_posix() if file.is_relative_to(root) and root != Path(root.anchor) else file.name
