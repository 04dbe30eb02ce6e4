"""Writes transcripts in the shapes of four coding agents. Each keeps a healthy cache unless a call says otherwise."""

import json
import uuid
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

START = 1_790_000_000.0
HEAD = 15_000
_ids = count(1)


def new_id():
    return str(uuid.UUID(int=next(_ids) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128))


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Transcript:
    def __init__(self, model, start=START, cwd="/home/dev/shop"):
        self.model, self.clock, self.cwd = model, start, cwd
        self.id, self.records, self.tokens = new_id(), [], 0

    def wait(self, seconds):
        self.clock += seconds
        return self

    def calls(self, number, **options):
        for _ in range(number):
            self.call(**options)
        return self

    def counts(self, grow, read):
        """The next prompt's size, and what is read of it."""
        before, self.tokens = self.tokens, (self.tokens or HEAD) + grow
        return self.tokens, min(before, self.tokens) if read is None else read

    def text(self):
        return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in self.records)

    def save(self, path):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text())
        return path


class ClaudeCode(Transcript):
    def __init__(self, prompt="Fix the login test, please", ttl="1h", model="claude-opus-4-6", **options):
        super().__init__(model, **options)
        self.ttl, self.version, self.last, self.extra = ttl, "2.1.200", None, {}
        self.records.append({"type": "permission-mode", "permissionMode": "default", "sessionId": self.id})
        if prompt:
            self.prompt(prompt)

    def sub_agent(self, prompt):
        helper = ClaudeCode(None, "5m", start=self.clock, cwd=self.cwd)
        helper.id, helper.records, helper.extra = self.id, [], {"isSidechain": True, "agentId": new_id()[:7]}
        return helper.prompt(prompt)

    def nest(self, helper):
        """Adds a sub-agent's messages, as they stood when each began."""
        for record in json.loads(json.dumps(helper.records)):
            record["message"].get("usage", {})["output_tokens"] = 1
            inner = {key: record[key] for key in ("type", "timestamp", "message", "uuid")}
            self.line("progress", data={"message": inner, "type": "agent_progress", "agentId": record["agentId"]})
        return self

    def line(self, kind, **fields):
        record = {"parentUuid": self.last, "isSidechain": False, **fields, "type": kind, "uuid": new_id()}
        record |= {"timestamp": iso(self.clock), "cwd": self.cwd, "sessionId": self.id, "version": self.version}
        self.records.append(record | {"userType": "external", "gitBranch": "main"} | self.extra)
        self.last = record["uuid"]
        return self

    def prompt(self, text, **fields):
        return self.line("user", message={"role": "user", "content": text}, **fields)

    def result(self, text="ok"):
        block = {"tool_use_id": f"toolu_{new_id()[:24]}", "type": "tool_result", "content": text}
        return self.line("user", message={"role": "user", "content": [block]}, toolUseResult={"stdout": text})

    def call(self, grow=3000, read=None, takes=4, reason=None, usage=None, said="Looking.", result="ok"):
        tokens, read = self.counts(grow, read)
        write = tokens - read - 3
        counts = {"input_tokens": 3, "cache_creation_input_tokens": write, "cache_read_input_tokens": read}
        counts["cache_creation"] = {f"ephemeral_{ttl}_input_tokens": write * (ttl == self.ttl) for ttl in ("5m", "1h")}
        self.tokens -= 3
        self.clock += takes
        message = {"model": self.model, "id": f"msg_{new_id()[:24]}", "type": "message", "role": "assistant"}
        message |= {"diagnostics": {"cache_miss_reason": {"type": reason}}} if reason else {}
        tool = {"type": "tool_use", "id": f"toolu_{new_id()[:24]}", "name": "Bash", "input": {"command": said[:200]}}
        for block, output, stop in (({"type": "text", "text": said}, 5, None), (tool, 200, "tool_use")):
            so_far = counts | {"output_tokens": output, "service_tier": "standard"} | (usage or {})
            self.line("assistant", message=message | {"content": [block], "stop_reason": stop, "usage": so_far})
        return self.wait(1).result(result) if result else self


class Codex(Transcript):
    def __init__(self, prompt="Speed up the search", model="gpt-5.4", **options):
        super().__init__(model, **options)
        self.total, self.effort = 0, "medium"
        self.line("session_meta", id=self.id, cwd=self.cwd, cli_version="0.118.0", source="cli")
        self.message("<environment_context>zsh</environment_context>").prompt(prompt)

    def line(self, kind, **payload):
        self.records.append({"timestamp": iso(self.clock), "type": kind, "payload": payload})
        return self

    def message(self, text):
        return self.line("response_item", type="message", role="user", content=[{"type": "input_text", "text": text}])

    def prompt(self, text):
        self.line("turn_context", turn_id=new_id(), model=self.model, effort=self.effort)
        return self.message(text).line("event_msg", type="token_count", info=None)

    def fork(self):
        fork = Codex(start=self.clock)
        fork.records[0]["payload"] |= {"forked_from_id": self.id, "source": {"subagent": {"thread_spawn": {}}}}
        fork.records[1:] = [record | {"timestamp": iso(self.clock)} for record in self.records]
        fork.tokens, fork.total = self.tokens, self.total
        return fork.prompt("Look at the index")

    def call(self, grow=3000, read=None):
        tokens, read = self.counts(grow, read)
        self.total += tokens
        last = {"input_tokens": tokens, "cached_input_tokens": read - read % 128, "output_tokens": 200}
        info = {"total_token_usage": {"input_tokens": self.total}, "last_token_usage": last}
        self.wait(4).line("response_item", type="function_call", name="exec_command", arguments="{}")
        self.wait(1).line("response_item", type="function_call_output", output="ok")
        return self.line("event_msg", type="token_count", info=info).line("event_msg", type="token_count", info=info)


class Pi(Transcript):
    def __init__(self, prompt="Rename the module", model="claude-opus-4-5", **options):
        super().__init__(model, **options)
        self.last = None
        self.records.append({"type": "session", "id": self.id, "timestamp": iso(self.clock), "cwd": self.cwd})
        self.prompt(prompt)

    def line(self, kind, **fields):
        parent, self.last = self.last, new_id()[:8]
        self.records.append({"type": kind, "id": self.last, "parentId": parent, "timestamp": iso(self.clock), **fields})
        return self

    def prompt(self, text):
        return self.line("message", message={"role": "user", "content": [{"type": "text", "text": text}]})

    def reply(self, usage):
        message = {"role": "assistant", "content": [], "model": self.model, "timestamp": int(self.clock * 1000)}
        return self.wait(4).line("message", message=message | {"usage": usage})

    def call(self, grow=3000, read=None):
        tokens, read = self.counts(grow, read)
        return self.reply({"input": 0, "output": 200, "cacheRead": read, "cacheWrite": tokens - read})


class GeminiCli(Transcript):
    def __init__(self, prompt="Explain the parser", model="gemini-3-pro-preview", **options):
        super().__init__(model, **options)
        self.records.append({"sessionId": self.id, "projectHash": "ab" * 32, "startTime": iso(self.clock)})
        self.prompt(prompt)

    def prompt(self, text):
        self.records.append({"id": new_id(), "timestamp": iso(self.clock), "type": "user", "content": [{"text": text}]})
        return self

    def call(self, grow=3000, read=None):
        tokens, read = self.counts(grow, read)
        message = {"id": new_id(), "timestamp": iso(self.wait(4).clock), "type": "gemini", "model": self.model}
        counted = message | {"tokens": {"input": tokens, "output": 150, "cached": read, "thoughts": 50}}
        tools = [{"name": "ls", "timestamp": iso(self.wait(1).clock)}]
        self.records += [
            message | {"tokens": None},
            counted,
            counted | {"toolCalls": tools},
            {"$set": {"kind": "main"}},
        ]
        return self

    def document(self):
        messages = {record["id"]: record for record in self.records if "id" in record}
        return json.dumps(self.records[0] | {"messages": list(messages.values())}, indent=2)
