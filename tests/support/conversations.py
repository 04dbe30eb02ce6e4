"""Builds plain logs of an agent's conversation, with usage from a small cache simulation of its own.

chat = Claude()
chat.turns(3)
chat.system += " Be brief."
chat.turn()
replay.why(chat.save("log.jsonl"))
"""

import copy
import json
import random
from pathlib import Path

START = 1_793_610_000  # 2026-11-02T09:00:00Z
MARKER = {"type": "ephemeral"}
WORDS = "order parcel refund stock carrier invoice warehouse receipt customer policy label return coupon basket".split()  # noqa: SIM905


def prose(size, seed):
    chance, lines = random.Random(str(seed)), []
    while sum(map(len, lines)) < size:
        lines.append(" ".join(chance.choices(WORDS, k=12)).capitalize() + ".\n")
    return "".join(lines)


def schema():
    fields = {"query": {"type": "string"}, "limit": {"type": "integer"}}
    return {"type": "object", "properties": fields, "required": ["query"]}


class Provider:
    """The cache and the log that several conversations can share."""

    def __init__(self):
        self.now = START
        self.entries = {}
        self.records = []

    def save(self, path):
        Path(path).write_text("".join(json.dumps(record) + "\n" for record in self.records))
        return Path(path)


class Conversation:
    def __init__(self, provider=None, session="chat", seed="a", system_size=9000):
        self.provider = provider or Provider()
        self.session = session
        self.seed = seed
        self.system = prose(system_size, "system")
        self.tools = [self.tool(name) for name in ("search", "read_file", "write_file")]
        self.messages = [self.user(prose(400, seed))]
        self.settings = {}
        self.fields = {}
        """Further fields of each log line."""
        self._turns = 0

    def turns(self, count):
        for _ in range(count):
            self.turn()
        return self

    def turn(self, pause=10, *, read=None, usage=True, edit=None):
        """Make one call, and add its reply and a tool result. `edit` changes this request alone."""
        self.provider.now += pause
        self._turns += 1
        request = copy.deepcopy(self.request() | self.settings)
        if edit:
            edit(request)
        name = f"{self.seed}{self._turns}"
        reply = self.answer(request, f"call_{name}", prose(150, name), read)
        if not usage:
            del reply["usage"]
        record = {"ts": self.provider.now, "session": self.session, "url": self.url, "status": 200}
        self.provider.records.append(
            record | {"first_byte_ms": 900, "request": request, "response": reply} | self.fields
        )
        self.messages += copy.deepcopy(self.exchange(reply, f"call_{name}", prose(2000, f"result {name}")))
        return self.provider.records[-1]

    def save(self, path="log.jsonl"):
        return self.provider.save(path)


class Claude(Conversation):
    """Anthropic Messages, with markers on the system prompt and the newest block."""

    url = "https://api.anthropic.com/v1/messages"
    model = "claude-sonnet-4-6"
    minimum = 1024
    marker = MARKER

    def tool(self, name):
        return {"name": name, "description": prose(400, name), "input_schema": schema()}

    def user(self, text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def request(self):
        system, messages = [{"type": "text", "text": self.system}], copy.deepcopy(self.messages)
        if self.marker:
            system[0]["cache_control"] = messages[-1]["content"][-1]["cache_control"] = self.marker
        return {"model": self.model, "max_tokens": 1024, "tools": self.tools, "system": system, "messages": messages}

    def answer(self, request, call_id, text, read):
        content = [
            {"type": "text", "text": text},
            {"type": "tool_use", "id": call_id, "name": "search", "input": {"query": call_id, "limit": 5}},
        ]
        reply = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": request["model"]}
        return reply | {"content": content, "stop_reason": "tool_use", "usage": self._usage(request, read)}

    def exchange(self, reply, call_id, output):
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": [result]}]

    def _usage(self, request, read):
        prefix, tokens, ends, marked = request["model"], 0, [], []
        for salt, block in self._blocks(request):
            text = json.dumps(dict(sorted((key, value) for key, value in block.items() if key != "cache_control")))
            prefix, tokens = hash((prefix, salt, text)), tokens + len(text) // 4
            if "cache_control" in block:
                marked.append((len(ends), 3600 if block["cache_control"].get("ttl") == "1h" else 300))
            ends.append((prefix, tokens))
        now, entries = self.provider.now, self.provider.entries
        live = {end for end, (start, ttl) in entries.items() if start + 0.9 <= now <= start + ttl}
        if read is None:
            read = max((end[1] for at, _ in marked for end in ends[max(at - 19, 0) : at + 1] if end in live), default=0)
        entries |= {end: (now - 0.9, entries[end][1]) for end in ends if end in live and end[1] <= read}
        written = {ends[at]: (now, ttl) for at, ttl in marked if ends[at][1] >= self.minimum and ends[at][1] > read}
        entries |= written
        write = max((size for _, size in written), default=read) - read
        long = max((size - read for (_, size), (_, ttl) in written.items() if ttl == 3600), default=0)
        return {
            "input_tokens": tokens - read - write + 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": write,
            "cache_creation": {"ephemeral_5m_input_tokens": write - long, "ephemeral_1h_input_tokens": long},
            "output_tokens": 60,
        }

    def _blocks(self, request):
        def listed(content):
            return [{"type": "text", "text": content}] if isinstance(content, str) else content

        yield from (("", tool) for tool in request.get("tools", []) if not tool.get("defer_loading"))
        yield from (("", block) for block in listed(request.get("system", [])))
        salt = json.dumps([request.get("tool_choice"), request.get("thinking")])
        yield from ((salt + turn["role"], block) for turn in request["messages"] for block in listed(turn["content"]))


class Gpt(Conversation):
    """OpenAI Chat Completions, with an automatic cache that stores in steps of 128 tokens."""

    url = "https://api.openai.com/v1/chat/completions"
    model = "gpt-5"

    def tool(self, name):
        return {"type": "function", "function": {"name": name, "description": prose(400, name), "parameters": schema()}}

    def user(self, text):
        return {"role": "user", "content": text}

    def request(self):
        return {
            "model": self.model,
            "messages": [{"role": "system", "content": self.system}, *self.messages],
            "tools": self.tools,
        }

    def answer(self, request, call_id, text, read):
        function = {"name": "search", "arguments": json.dumps({"query": call_id, "limit": 5})}
        said = {
            "role": "assistant",
            "content": text,
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }
        reply = {"id": f"chatcmpl-{call_id}", "object": "chat.completion", "model": request["model"]}
        return reply | {
            "choices": [{"index": 0, "message": said, "finish_reason": "tool_calls"}],
            "usage": self._usage(request, read),
        }

    def exchange(self, reply, call_id, output):
        return [reply["choices"][0]["message"], {"role": "tool", "tool_call_id": call_id, "content": output}]

    def _usage(self, request, read):
        def rendered(turn):
            content = turn.get("content")
            text = "".join(part.get("text", "") for part in content) if isinstance(content, list) else content
            return [turn["role"], turn.get("tool_call_id"), text, turn.get("tool_calls")]

        head = [request["model"], request.get("tools"), request.get("response_format")]
        text = json.dumps([*head, *map(rendered, request["messages"])])
        steps = {hash(text[: tokens * 4]): tokens for tokens in range(1024, len(text) // 4, 128)}
        now, entries = self.provider.now, self.provider.entries
        if read is None:
            read = max((tokens for step, tokens in steps.items() if entries.get(step, 0) >= now), default=0)
        entries |= dict.fromkeys(steps, now + 1800)
        return {
            "prompt_tokens": len(text) // 4,
            "prompt_tokens_details": {"cached_tokens": read},
            "completion_tokens": 60,
        }
