"""Claude Code's transcripts. A reply is spread over one line for each of its blocks."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Raw, Struct, json
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from replay.ingest.intake import FileIntake
from replay.ingest.transcripts.conversation import SUB_AGENT, Conversation, session_name, typed_text
from replay.ingest.transcripts.reader import Count, TranscriptReader
from replay.model.body import Body
from replay.model.call import Event, Origin, Reported, Writer
from replay.model.jsontext import Json, as_dict, as_text, dig, parse_or_none
from replay.model.usage import Usage

_MAIN_WRITER = Writer(
    name="Claude Code",
    to_record="start it with `replay run -- claude`",
    compact_command="/compact",
    to_lengthen="set CLAUDE_CODE_PROMPT_CACHE_TTL=1h",
)
_SUB_AGENT_WRITER = replace(_MAIN_WRITER, to_lengthen="set CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL=1h")
_EVENTS: dict[str | None, Event] = {
    "compact_boundary": "compaction",
    "microcompact_boundary": "clearing",
    "deferred_tools_delta": "tools",
    "mcp_instructions_delta": "tools",
    "SessionStart:resume": "resume",
}
_TURN_ENDS = ("turn_duration", "stop_hook_summary")
_SIDE_FILES = (
    r"-[0-9a-f]{12}/(?:tool-results|workflows|session-memory)/|projects/[^/]+/memory/[^/]+\.md$"
    r"|subagents/(?:.+/)?(?:agent-[^/]+\.meta\.json|journal\.jsonl)$|/sessions-index\.json$"
)
_LINES_TO_PROMPT = 50  # How far into a sub-agent's parent its first prompt is looked for.
_TOOL_RESULT = re.compile(rb'\[\s*\{\s*"(?:tool_use_id|type"\s*:\s*"tool_result)').match
_EFFORT_SET = re.compile(
    rb'"<local-command-stdout>Set (?:effort level to (\w+)|model to .*? with \S*?([a-z]+)\S* effort)'
)


class _Writes(Struct, gc=False):
    ephemeral_1h_input_tokens: Count = None


class _Usage(Struct, gc=False):
    input_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    output_tokens: Count = None
    cache_creation: _Writes | None = None
    speed: Json = None
    iterations: list[Raw] | None = None


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: Raw = Raw(b"null")
    usage: _Usage | None = None
    stop_reason: Json = None
    diagnostics: Json = None


class _SideCall(Struct, gc=False, rename="camel"):
    """Half of a call that is no turn, such as the one that writes a summary."""

    model: str | None = None
    request_id: str | None = None
    usage: _Usage | None = None


class _Head(Struct, gc=False):
    system: Raw = Raw()
    tools: Raw = Raw()


class _Detail(Struct, gc=False, rename="camel"):
    """An attachment, or the progress of a hook or a sub-agent."""

    type: str | None = None
    hook_name: str | None = None
    agent_id: str | None = None
    message: Raw = Raw()
    sent: _SideCall | bool | None = None
    came: _SideCall | None = None


class _Line(Struct, gc=False, rename="camel"):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    cwd: str | None = None
    version: str | None = None
    effort: Json = None
    request_id: str | None = None
    shape_hash: str | None = None
    shape: _Head | None = None
    message: _Message | str | None = None
    attachment: _Detail | None = None
    data: _Detail | str | None = None


class _Reply(Struct, gc=False):
    """One that may have more lines to come."""

    number: int | None
    started: str
    follows: str
    events: tuple[Event, ...]
    line: _Line
    message: _Message


class _Agent(Conversation):
    clock = ""
    """When it last got or gave a message, which is when its next request starts."""
    reply: _Reply | None = None
    head: tuple[int, int] | None = None
    side_model: str | None = None


class ClaudeCodeReader(TranscriptReader[_Line]):
    title = "Claude Code"
    decoder = json.Decoder(_Line)

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._main = _Agent(file, _MAIN_WRITER)
        self._sub_agents: dict[str | None, _Agent] = {}
        self._calls_before: dict[str | None, str] = {}
        """By a line's id, the latest call on the way to it. After a rewind, that is not the last in the file."""
        self._heads: dict[str, tuple[int, int]] = {}
        self._seen: set[str] = set()
        self._session = self._prompt = ""
        self._opening: _Line | None = None

    @staticmethod
    def recognises(record: Json) -> bool:
        keys = as_dict(record).keys()
        has_id = keys >= {"sessionId"} or keys >= {"leafUuid"} or keys >= {"messageId", "snapshot"}
        return has_id and "type" in keys and keys.isdisjoint(("traceId", "messages", "request"))

    @staticmethod
    def is_attachment(path: Path) -> bool:
        return re.search(_SIDE_FILES, path.as_posix()) is not None

    def take(self, number: int | None, record: _Line) -> None:
        agent = self._sub_agent(record.agent_id) if record.is_sidechain else self._main
        if record.uuid:
            agent.latest = self._calls_before.get(record.parent_uuid, agent.latest)
            self._follow(agent, number, record)
            self._calls_before[record.uuid] = agent.latest
        elif record.shape_hash:
            self._requested(agent, record.shape_hash, record.shape)

    def finish(self) -> None:
        for agent in (self._main, *self._sub_agents.values()):
            self._close(agent)

    def _sub_agent(self, name: str | None) -> _Agent:
        if name not in self._sub_agents:
            self._sub_agents[name] = _Agent(self.file, _SUB_AGENT_WRITER, SUB_AGENT)
        return self._sub_agents[name]

    def _requested(self, agent: _Agent, name: str, shape: _Head | None) -> None:
        """Newer releases write each set of tools and system prompt once, and name it before each call."""
        if shape:
            self._heads[name] = (xxh3_64_intdigest(shape.tools), xxh3_64_intdigest(shape.system))
        elif head := self._heads.get(name):
            before, agent.head = agent.head or head, head
            if head != before:
                agent.note("tools" if head[0] != before[0] else "system")

    def _side_call(self, agent: _Agent, number: int | None, line: _Line, detail: _Detail) -> None:
        if type(detail.sent) is _SideCall:
            agent.side_model, agent.clock = detail.sent.model, line.timestamp or ""
        if came := detail.came:
            agent.latest, line.request_id = "", came.request_id
            message = _Message(came.request_id, agent.side_model, usage=came.usage, stop_reason="end_turn")
            self._replied(agent, number, line, message)

    def _follow(self, agent: _Agent, number: int | None, line: _Line) -> None:
        message = line.message
        if type(message) is _Message:
            if line.type == "assistant":
                self._replied(agent, number, line, message)
            else:
                agent.quote(None if line.is_meta or line.is_compact_summary else "user", message.content)
                if not _TOOL_RESULT(message.content):
                    self._prompted(agent, line, message)
        elif type(detail := line.attachment or line.data) is _Detail:
            if detail.type == "agent_progress" and detail.message:
                nested = self.decoded(detail.message)
                nested.version = line.version
                self._follow(self._sub_agent(detail.agent_id), number, nested)
            elif detail.type == "model_call":
                self._side_call(agent, number, line, detail)
            elif event := _EVENTS.get(detail.hook_name or detail.type):
                agent.note(event)
            return
        elif line.subtype != "api_error":  # After which the request is sent again.
            if line.subtype in _TURN_ENDS:
                self._close(agent)
            elif event := _EVENTS.get(line.subtype):
                agent.note(event)
            return
        if line.timestamp and line.timestamp > agent.clock:
            agent.clock = line.timestamp

    def _prompted(self, agent: _Agent, line: _Line, message: _Message) -> None:
        self._close(agent)
        if line.is_compact_summary:
            agent.note("compaction")
        elif effort := _EFFORT_SET.match(message.content):
            agent.effort = (effort[1] or effort[2]).decode()
        elif not line.is_meta:
            agent.note("prompt")
        if not (self._session or self._prompt):
            self._opening, self._prompt = self._opening or line, _typed(line)

    def _replied(self, agent: _Agent, number: int | None, line: _Line, message: _Message) -> None:
        if not (uid := message.id) or message.model == "<synthetic>" or message.usage is None:
            return
        if uid not in self._seen:
            self._seen.add(uid)
            self._close(agent)
            agent.reply = _Reply(number, agent.clock or line.timestamp or "", *agent.begin(uid), line, message)
        elif agent.reply and agent.reply.message.id == uid:  # Its output count grows from line to line.
            agent.reply.line, agent.reply.message = line, message
        agent.latest = uid
        agent.quote("assistant", message.content, uid)
        if message.stop_reason == "end_turn":
            self._close(agent)

    def _close(self, agent: _Agent) -> None:
        """Hands on the agent's open reply as a call, since no more lines of it will come."""
        reply, agent.reply = agent.reply, None
        if reply is None or (counts := reply.message.usage) is None:
            return
        line, message = reply.line, reply.message
        read, write = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
        if not (total := (counts.input_tokens or 0) + (read or 0) + (write or 0)):
            return
        if line.version and line.version != agent.origin.release:
            agent.origin = Origin(release=line.version)
        long = counts.cache_creation.ephemeral_1h_input_tokens if counts.cache_creation else None
        reported = Reported(
            Usage(total, read, write, counts.output_tokens or 0, long or 0),
            message.model or "",
            service_tier="fast" if counts.speed == "fast" else "",
            writer=agent.writer,
            follows=reply.follows,
            events=reply.events,
            effort=as_text(line.effort) or agent.effort,
            miss_reason=as_text(dig(message.diagnostics, "cache_miss_reason.type")) if message.diagnostics else "",
            splits_writes=long is not None,
        )
        # The totals add up the server's own passes, such as an advisor's, and only the dialect can tell them apart.
        passes = Body.of({"usage": counts}) if counts.iterations and len(counts.iterations) > 1 else None
        started = self.file.time(reply.number, "timestamp", reply.started)
        ended = self.file.time(reply.number, "timestamp", line.timestamp)
        self._session = self._session or self._name(self._opening or line)
        agent.add_reported(
            self._session, message.id or "", reply.number, reported, started, ended, passes, line.request_id
        )

    def _name(self, line: _Line) -> str:
        """A sub-agent's own file belongs to the session that started it."""
        identity, path = line.session_id or self.file.default_session, Path(self.file.source)
        for folder in path.parents[:5] if line.is_sidechain else ():
            with suppress(OSError, ValueError), open(folder / f"{Path(identity).name}.jsonl", "rb") as lines:
                parent = ClaudeCodeReader(self.file)
                for each in map(self.decoded, islice(filter(bytes.strip, lines), _LINES_TO_PROMPT)):
                    if each.type == "assistant" or parent._prompt:
                        break
                    parent.take(None, each)
                if parent._opening and not parent._opening.is_sidechain:
                    return parent._name(parent._opening)
        return session_name(line.cwd or "", self._prompt, identity)


def _typed(line: _Line) -> str:
    if type(line.message) is not _Message or line.is_meta:
        return ""
    return typed_text(parse_or_none(bytes(line.message.content)))
