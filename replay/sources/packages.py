"""The installed packages that were on a call's stack, such as a framework whose middleware rewrites prompts."""

import ast
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from replay.sources.repository import Repository


def installed(packages: Collection[str], repository: Repository | None) -> Iterator[tuple[Repository, list[str]]]:
    """Each folder of packages, with those that it is the first to have. The project's own environment comes first."""
    environments = [repository.root / name for name in (".venv", "venv")] if repository else []
    environments += map(Path, filter(None, [os.environ.get("VIRTUAL_ENV")]))
    sites = [
        site for each in environments for where in ("lib/*/", "Lib/") for site in each.glob(f"{where}site-packages")
    ]
    wanted = {name.replace(".", "/") for name in packages if all(map(str.isidentifier, name.split(".")))}
    for site in (*sites, *(Path(each) for each in sys.path if each.endswith("-packages"))):
        if here := {folder for folder in wanted if (site / folder).is_dir()}:
            wanted -= here
            yield Repository(site), sorted(here)


def release_of(site: Repository, file: str) -> str:
    """Such as `langchain 1.2.0`."""
    top = file.partition("/")[0]
    for record in site.root.glob(f"*{top}*.dist-info/RECORD"):
        if f"{file}," in record.read_text(errors="replace"):
            name, _, version = record.parent.stem.rpartition("-")
            return f"{name.replace('_', '-')} {version}"
    return top


def is_in_docstring(source: str, line: int) -> bool:
    """A library's are full of example prompts."""
    try:
        statements = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Expr))
    except (SyntaxError, ValueError, RecursionError):
        return True
    texts = (each for each in statements if isinstance(each.value, ast.Constant))
    return any(each.lineno <= line <= (each.end_lineno or 0) for each in texts)
