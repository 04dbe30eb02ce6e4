"""One conversation in any wire format, as a plain log with no usage, so that the rules alone judge it."""

import json
from pathlib import Path

from tests.support.conversations import MARKER, START, prose, schema

URLS = {
    "anthropic": "https://api.anthropic.com/v1/messages",
    "converse": "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-sonnet-4-6/converse",
    "chat": "https://api.openai.com/v1/chat/completions",
    "responses": "https://api.openai.com/v1/responses",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent",
    "interactions": "https://generativelanguage.googleapis.com/v1/interactions",
}
POINT = {"cachePoint": {"type": "default"}}


class Talk:
    def __init__(self, dialect):
        self.dialect = dialect
        self.system = prose(12_000, "system")
        self.tools = {name: schema() for name in ("search", "read_file", "write_file")}
        self.texts = [prose(1500, "question")]
        """The user's and the assistant's, in turns."""
        self.records = []

    def turns(self, count):
        for _ in range(count):
            said = prose(300, f"answer {len(self.records)}")
            request, reply = getattr(self, f"_{self.dialect}")(said)
            record = {"ts": START + 10 * len(self.records), "session": "talk", "url": URLS[self.dialect], "status": 200}
            self.records.append(json.dumps(record | {"request": request, "response": reply}))
            self.texts += [said, prose(1500, f"question {len(self.records)}")]
        return self

    def save(self):
        Path("talk.jsonl").write_text("\n".join(self.records) + "\n")
        return "talk.jsonl"

    def _said(self, assistant="assistant"):
        return [(assistant if index % 2 else "user", text) for index, text in enumerate(self.texts)]

    def _functions(self, key="parameters"):
        return [{"name": name, "description": prose(200, name), key: fields} for name, fields in self.tools.items()]

    def _anthropic(self, said):
        messages = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in self._said()]
        messages[-1]["content"][0]["cache_control"] = MARKER
        system = [{"type": "text", "text": self.system, "cache_control": MARKER}]
        request = {"model": "claude-sonnet-4-6", "max_tokens": 900, "tools": self._functions("input_schema")}
        return request | {"system": system, "messages": messages}, {"content": [{"type": "text", "text": said}]}

    def _converse(self, said):
        messages = [{"role": role, "content": [{"text": text}]} for role, text in self._said()]
        messages[-1]["content"].append(POINT)
        tools = [{"toolSpec": {"name": name, "inputSchema": {"json": fields}}} for name, fields in self.tools.items()]
        request = {"toolConfig": {"tools": [*tools, POINT]}, "system": [{"text": self.system}, POINT]}
        reply = {"output": {"message": {"role": "assistant", "content": [{"text": said}]}}}
        return request | {"messages": messages}, reply

    def _chat(self, said):
        messages = [{"role": role, "content": text} for role, text in [("system", self.system), *self._said()]]
        tools = [{"type": "function", "function": function} for function in self._functions()]
        reply = {"choices": [{"message": {"role": "assistant", "content": said}}]}
        return {"model": "gpt-5", "messages": messages, "tools": tools}, reply

    def _responses(self, said):
        items = [{"role": role, "content": text} for role, text in self._said()]
        tools = [{"type": "function"} | function for function in self._functions()]
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]}]
        return {"model": "gpt-5", "instructions": self.system, "input": items, "tools": tools}, {"output": output}

    def _gemini(self, said):
        request = {
            "systemInstruction": {"parts": [{"text": self.system}]},
            "tools": [{"functionDeclarations": self._functions()}],
            "contents": [{"role": role, "parts": [{"text": text}]} for role, text in self._said("model")],
        }
        return request, {"candidates": [{"content": {"role": "model", "parts": [{"text": said}]}}]}

    def _interactions(self, said):
        def step(role, text):
            return {"type": "user_input" if role == "user" else role, "content": [{"type": "text", "text": text}]}

        request = {
            "model": "gemini-2.5-flash",
            "system_instruction": self.system,
            "tools": [{"type": "function"} | function for function in self._functions()],
            "input": [step(*each) for each in self._said("model_output")],
        }
        return request, {"steps": [step("model_output", said)]}
