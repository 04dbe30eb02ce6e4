"""Undoes changed tools: every call of a conversation gets all the tools that any of them has."""

from collections.abc import Collection, Iterator, Sequence

from replay.analysis.stages import JudgedCall
from replay.causes.tools_changed import TOOLS_CHANGED
from replay.model.blocks import ItemReader
from replay.model.jsontext import Json, as_dict, dumps, loads
from replay.model.prompt import Prompt
from replay.rerun.fixes.drafts import Pieces, is_writable, pieces_of, writable_dialect


def tool_parts(prompt: Prompt) -> int:
    """How many of a prompt's parts come from its lists of tools."""
    root = prompt.dialect.root(prompt.body.outline())
    paths = {root + path for path, section, _ in prompt.dialect.layout if section == "tools"}
    return next((span.first_part for span in prompt.spans if span.path not in paths), len(prompt.parts))


def all_tools(calls: Sequence[JudgedCall], strangers: Collection[JudgedCall]) -> dict[JudgedCall, Pieces]:
    """The tools for each call of a conversation whose tools changed."""
    if not any(map(_is_blamed, calls)):
        return {}
    families: dict[JudgedCall, list[JudgedCall]] = {}
    for judged in calls:
        parent = judged.parent
        akin = parent in families and parent.call.dialect is judged.call.dialect and judged not in strangers
        if parent and akin and judged.continues:
            families[judged] = families[parent]
        families.setdefault(judged, []).append(judged)
    bound: dict[JudgedCall, Pieces] = {}
    for first, family in families.items():
        if family[0] is first and is_writable(first.call) and any(map(_is_blamed, family)):
            bound |= dict.fromkeys(family, _union(family))
    return bound


def _is_blamed(judged: JudgedCall) -> bool:
    return any(cause.kind is TOOLS_CHANGED for cause in judged.judgement.causes)


def tool_names(judged: JudgedCall) -> set[str]:
    return {block.name for block in judged.prompt.blocks[: judged.prompt.tools_end]}


def _union(family: list[JudgedCall]) -> Pieces:
    """In order of first use, each with its first definition."""
    dialect = writable_dialect(family[0].call)
    readers = {path: read for path, _, read in dialect.layout}
    tools: dict[str, dict[str, Json]] = {}
    seen = set()
    for judged in family:
        root = dialect.root(judged.call.request.outline())
        for path, pieces in pieces_of(judged.prompt, 0, tool_parts(judged.prompt)).items():
            known = tools.setdefault(path, {})
            for piece in pieces:
                if piece not in seen:
                    seen.add(piece)
                    for name, tool in _named(dialect.single_tools(loads(piece)), readers[path.removeprefix(root)]):
                        if name not in known or (_is_deferred(known[name]) and not _is_deferred(tool)):
                            known[name] = tool
    return {path: list(map(dumps, dialect.grouped_tools(list(known.values())))) for path, known in tools.items()}


def _is_deferred(tool: Json) -> bool:
    return bool(as_dict(tool).get("defer_loading"))


def _named(singles: list[Json], read: ItemReader) -> Iterator[tuple[str, Json]]:
    """Each tool with a name that tells it from the others. An entry that is only a marker is left out."""
    for single in singles:
        blocks = read({key: value for key, value in as_dict(single).items() if key != "defer_loading"})
        if blocks and blocks[0].size:
            yield f"{blocks[0].name} {as_dict(single).get('server_label', '')}", single
