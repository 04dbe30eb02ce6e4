"""How often the search names the right line, on the real templates of the installed packages.

Each template is filled in with a clock in one hole, and looked for in all packages: once as they are, and once
without its own file, where any answer is wrong unless that line is a copy.
"""

import ast
import random
import sys
import sysconfig
from collections import Counter
from pathlib import Path

from replay.sources.clues import Clue
from replay.sources.file_roles import role_of
from replay.sources.fragments import letters_of
from replay.sources.repository import Repository
from replay.sources.searching import Search, sole_best

PACKAGES = ["langchain", "langchain_core", "langgraph", "pydantic_ai", "agents", "strands", "google/adk", "litellm"]


def templates(root):
    for path in sorted(path for package in PACKAGES for path in (root / package).rglob("*.py")):
        name = path.relative_to(root).as_posix()
        for node in ast.walk(ast.parse(path.read_bytes())) if role_of(name) == "code" else ():
            value = node.value if isinstance(node, ast.Assign | ast.AugAssign | ast.Return) else None
            if isinstance(value, ast.JoinedStr):
                parts = [each.value if isinstance(each, ast.Constant) else None for each in value.values]
                if None in parts and len(" ".join(filter(None, parts)).split()) >= 3:
                    yield name, value, parts


def clue_of(parts, chance):
    clock = chance.choice([index for index, part in enumerate(parts) if part is None])
    filled = ["10:35:14" if index == clock else "zebra" if part is None else part for index, part in enumerate(parts)]
    lead = "Be kind to our customers.\n"
    return Clue(lead + "".join(filled), len(lead + "".join(filled[:clock])) + 6, is_value=True)


def main(seed):
    root, chance, counts = Path(sysconfig.get_path("purelib")), random.Random(seed), Counter()
    for name, node, parts in chance.sample(list(templates(root)), 200):
        clue = clue_of(parts, chance)
        candidates = list(Search(Repository(root), [clue], PACKAGES).candidates(clue, ()))
        best, other = sole_best(candidates), sole_best([each for each in candidates if each.file != name])
        is_right = best and best.file == name and node.lineno <= best.fragment.line <= node.end_lineno
        counts[verdict := "right" if is_right else "wrong" if best else "tied" if candidates else "none"] += 1
        if verdict == "wrong":
            print(
                verdict, name, node.lineno, repr(clue.text[26:150]), best and (best.file, best.fragment.line, best.text)
            )
        if other:
            is_copy = all(letters_of(part) in letters_of(other.folder.text(other.file)) for part in filter(None, parts))
            counts["without its file: a copy" if is_copy else "without its file: a look-alike"] += 1
            if not is_copy:
                print("look-alike", repr(clue.text[26:150]), other.text)
    print(dict(counts))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
