"""From what a trace holds of a prompt to a request. The history is passed on as text, since parsing it is slow."""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Raw, Struct
from msgspec.json import Decoder

from replay.ingest.intake import FileIntake
from replay.ingest.traces.spans import decoded
from replay.model.blocks import INSTRUCTING_ROLES
from replay.model.body import Body
from replay.model.call import Visible
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, dumps, loads, parse_or_none, utf8
from replay.model.placeholders import MASKED
from replay.providers.traced import MESSAGES, SYSTEM, TOOLS, Traced, read_message

_Text = bytes | Raw
_Members = dict[str, _Text]

_members, _items = Decoder(dict[str, Raw]).decode, Decoder(list[Raw]).decode
_KEPT_PARAMETERS = (*(setting.name for setting in Traced.settings), *Traced.other_fields)
_SYSTEM_PARAMETERS = ("system", "system_instruction", "instructions")
_HISTORY_FIELDS = ("messages", "contents", "input")
_NOT_SENT = ("extra_headers", "extra_query", "timeout", "self", "langsmith_extra")
_NORMALISED = Visible.HISTORY | Visible.KEY_ORDER | Visible.TIMES


class Request(Struct, gc=False):
    body: Body
    visible: Visible
    is_arguments: bool = False
    """It is what the program gave to an SDK, and so in that provider's format."""


class CutError(ValueError):
    """The trace has JSON that does not end."""


class TracedPrompt(Struct, kw_only=True):
    """What a span holds of a request. Each value may be JSON text."""

    input: Json
    """A list of messages, or the arguments of the function that was traced."""
    system: Json = None
    tools: Callable[[], Json] = lambda: None
    """Asked only if the input has none, since they can be slow to gather."""
    parameters: JsonObject = {}
    model: str = ""
    moved_system: bool = False
    """The writer took the argument `system`, and made it the first message."""
    appended_tools: bool = False
    """The last messages may be the definitions of the tools."""

    def request(self, file: FileIntake) -> Request | None:
        """None if it holds no messages. Raises CutError."""
        text = _json_text(self.input)
        if not text.startswith(b"{"):
            return self._normalised(file, text, {}) if text.startswith(b"[") else None
        fields = _split(text)
        if "kwargs" in fields and fields.keys().isdisjoint(_HISTORY_FIELDS):
            fields = _split(_json_text(loads(bytes(fields["kwargs"])) or {}))
        if _are_arguments(fields):
            return self._arguments(file, fields)
        messages = bytes(fields.get("messages") or fields.get("contents") or fields.get("input") or b"")
        is_lone = messages.startswith((b"{", b'"')) and ("contents" in fields or "tools" in fields)
        others = {key: loads(bytes(text)) for key, text in fields.items() if key not in _HISTORY_FIELDS}
        if is_lone or messages.startswith(b"["):
            return self._normalised(file, b"[%b]" % messages if is_lone else messages, others)
        return None

    def _arguments(self, file: FileIntake, fields: _Members) -> Request | None:
        for key in _NOT_SENT:
            fields.pop(key, None)
        if bytes(extra := fields.pop("extra_body", b"")).startswith(b"{"):
            fields |= _split(bytes(extra))
        if self.moved_system and "messages" in fields and "system" not in fields:
            first, *rest = _listed(bytes(fields["messages"]))
            if dig(message := loads(bytes(first)), "role") == "system":
                fields |= {"system": dumps(message.get("content")), "messages": _array(rest)}
        return Request(_body(file, fields), Visible.ALL & ~Visible.WIRE_FORM, is_arguments=True)

    def _normalised(self, file: FileIntake, messages: bytes, arguments: JsonObject) -> Request | None:
        parameters = self.parameters | arguments
        for key in ("config", "generation_config", "model_kwargs"):
            parameters |= as_dict(parameters.get(key))
        if re.match(rb"\[\s*\[", messages):  # LangChain's batch, of which each run has one.
            messages = bytes(_listed(messages)[0])
        tools = parameters.get("tools") or parameters.get("functions") or self.tools()
        if not tools and self.appended_tools:
            messages, tools = _without_appended_tools(messages)
        system = self.system or next(filter(None, map(parameters.get, _SYSTEM_PARAMETERS)), None)
        fields: _Members = {"model": dumps(self.model)}
        fields |= {key: dumps(parameters[key]) for key in _KEPT_PARAMETERS if parameters.get(key)}
        fields |= {TOOLS: _list_text(tools)} if tools else {}
        fields |= {SYSTEM: _list_text(system)} if system else {}
        body = _body(file, fields | {MESSAGES: messages})
        roles = [role for piece in body.pieces(MESSAGES, body.outline()[MESSAGES])[:2] for role in _speakers(piece)]
        if not roles:
            return None
        is_whole = "_type" in parameters  # It is LangChain's, so what it lacks was not sent.
        shown = {
            Visible.TOOLS: is_whole or tools,
            Visible.SYSTEM: is_whole or system or roles[0] in INSTRUCTING_ROLES,
            Visible.SETTINGS: is_whole or not fields.keys().isdisjoint(_KEPT_PARAMETERS),
            Visible.MARKERS: parameters.get("_type") == "anthropic-chat",
        }
        return Request(body, Visible(_NORMALISED + sum(part for part, is_shown in shown.items() if is_shown)))


def _are_arguments(fields: _Members) -> bool:
    """Google's SDK takes other arguments than its API does, and so do frameworks."""
    if fields.keys().isdisjoint(("model", "modelId")) or not fields.keys().isdisjoint(("config", "contents")):
        return False
    if "messages" not in fields:
        return "input" in fields
    start = bytes(memoryview(fields["messages"])[:400])
    return re.match(rb"\[\s*\{", start) is not None and re.search(rb'"(?:lc|parts|additional_kwargs)":', start) is None


def _body(file: FileIntake, fields: _Members) -> Body:
    parts = [part for key, text in fields.items() for part in (b",", dumps(key), b":", text)]
    data = b"".join((b"{", *parts[1:], b"}"))
    body = file.request(data)
    if not body.outline():
        raise CutError
    return body


def _json_text(value: Json) -> bytes:
    if type(value) is str and value.lstrip().startswith('"'):
        value = decoded(value)
    text = (utf8(value) if type(value) is str else dumps(value)).strip()
    if text.startswith((b"{", b"[{", b"[[")) and not text.endswith((b"}", b"]")):
        raise CutError
    return text if re.match(rb'[\[{]\s*["\[{]', text) else b""


def without_attachment_ids(text: str) -> str:
    """MLflow gives an image a new id each time that it is sent, and adds the trace's. Its type and size stay."""
    return re.sub(r'mlflow-attachment://[^"\s]+', lambda link: re.sub(r"[0-9a-f-]{32,}", "", link[0]), text)


def _list_text(value: Json) -> bytes:
    """Tools or a system prompt. Plain text may start with a bracket too."""
    if type(value) is str and re.match(r'\s*\[\s*(?:\{|"|\]\s*$)', value):
        return _json_text(value) or b"[]"
    return dumps(value if type(value) is list else [value])


def _split(text: bytes) -> _Members:
    try:
        return dict(_members(text))
    except ValueError:
        return {key: dumps(value) for key, value in as_dict(_parsed(text)).items()}


def _listed(text: bytes) -> list[_Text]:
    try:
        return list(_items(text))
    except ValueError:
        return [dumps(value) for value in as_list(_parsed(text))]


def _parsed(text: bytes) -> Json:
    """The slow way, for what msgspec refuses."""
    if (value := parse_or_none(text)) is None:
        raise CutError
    return value


def _array(items: list[_Text]) -> bytes:
    return b"[%b]" % b",".join(items)


def _without_appended_tools(messages: bytes) -> tuple[bytes, list[Json]]:
    """Langfuse's handler for LangChain puts the definitions of the tools behind the messages."""
    items, tools = _listed(messages), []
    while items and dig(last := loads(bytes(items[-1])), "role") == "tool" and "tool_call_id" not in last:
        if not as_dict(last.get("content")).keys() & {"function", "name", "type", "toolSpec", "function_declarations"}:
            break
        tools.append(last["content"])
        items.pop()
    return _array(items) if tools else messages, tools[::-1]


@lru_cache(maxsize=64)
def _speakers(piece: bytes) -> list[str]:
    """The role of each text that a message shows. Writers that hide the content still keep the types of its parts."""
    blocks = (made for made in read_message(loads(piece)) if made.kind in ("text", "result"))
    return [made.role for made in blocks if made.value and not re.fullmatch(MASKED, as_text(made.value))]
