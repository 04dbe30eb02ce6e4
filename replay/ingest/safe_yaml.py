"""YAML as inert data of bounded size."""

import yaml

from replay.model.jsontext import Json, dig, first_item
from replay.model.limits import MAX_DOCUMENT_BYTES, MAX_NESTING, MAX_YAML_VALUES

_TAG = "tag:yaml.org,2002:"
_ALIAS_GROWTH = 100


class _Loader(yaml.CSafeLoader):
    """Also takes the tags that cassettes have, as plain data."""


def _text(loader: _Loader, node: Json) -> Json:
    return loader.construct_scalar(node)


def _sequence(loader: _Loader, node: Json) -> Json:
    return loader.construct_sequence(node, deep=True)


def _buffer(loader: _Loader, node: Json) -> Json:
    return first_item(dig(loader.construct_mapping(node, deep=True), "state"))


def _binary(loader: _Loader, node: Json) -> Json:
    """Ruby writes any text as binary if it came from a socket, even a header's name."""
    data = loader.construct_yaml_binary(node)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _untagged(loader: _Loader, _: str, node: Json) -> Json:
    """What stands under a Ruby class's tag. A subclass of String has its text under `str`."""
    if isinstance(node, yaml.MappingNode):
        fields = loader.construct_mapping(node, deep=True)
        return fields.get("str", fields)
    return _sequence(loader, node) if isinstance(node, yaml.SequenceNode) else _text(loader, node)


# `value` and `merge` are a bare `=` and `<<`, which only PyYAML takes for more than text.
for _name in ("python/str", "python/unicode", "timestamp", "value", "merge"):
    _Loader.add_constructor(_TAG + _name, _text)
_Loader.add_constructor(_TAG + "python/tuple", _sequence)
_Loader.add_constructor(_TAG + "python/object/new:_io.BytesIO", _buffer)
_Loader.add_constructor("!binary", _binary)
_Loader.add_multi_constructor("!ruby/", _untagged)


def load_yaml(data: bytes) -> Json:
    """Raises ValueError with the cause."""
    try:
        _check_size(data)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"it is not safe, valid YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, LookupError) as error:  # PyYAML looks a bad `!!bool` up unchecked.
        raise ValueError(f"it is not valid YAML: {' '.join(str(error).split())}") from None


def _check_size(data: bytes) -> None:
    """Measured on the events, because the C loader overflows its stack on deep nesting."""
    values = size = 0
    most = min(MAX_DOCUMENT_BYTES, _ALIAS_GROWTH * len(data) + 2**20)
    anchors: dict[str | None, tuple[int, int]] = {}
    unclosed: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1, len(event.value)
            values, size = values + 1, size + len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = MAX_YAML_VALUES, most  # An alias of what is still open never ends.
            unclosed.append((event.anchor, values, size))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, size_before = unclosed.pop()
            anchors[anchor] = values - values_before, size - size_before
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_size = anchors.get(event.anchor, (0, 0))
            values, size = values + more_values, size + more_size
        if len(unclosed) > MAX_NESTING:
            raise RecursionError
        if values > MAX_YAML_VALUES or size > most:
            raise ValueError(f"its YAML, with aliases expanded, is over {MAX_YAML_VALUES:,} values or {most >> 20} MB")
