"""Dummies in place of model providers' keys, so that a call which escapes a rerun is refused."""

import re
from hashlib import sha256
from typing import NamedTuple

MARK = "replay-dummy-"

_PROVIDERS = (
    "ANTHROPIC|CLAUDE|OPENAI|CODEX|OPENCODE|GEMINI|PALM|GENAI|GENERATIVE_AI|VERTEX(AI)?|BEDROCK|AMAZON_NOVA|AZURE_AI"
    "|LLM|LITELLM|OPENROUTER|AI_GATEWAY|PORTKEY|AIHUBMIX|AIML|AI21|ALEPH_?ALPHA|ANYSCALE|BASETEN|CEREBRAS|CHUTES"
    "|CODESTRAL|COHERE|DASHSCOPE|DEEPINFRA|DEEPSEEK|FEATHERLESS|FIREWORKS(AI)?|FRIENDLI(AI)?|GIGACHAT|GROK|GROQ"
    "|HYPERBOLIC|INCEPTION|KIMI|LLAMA|MINIMAX|MISTRAL|MOONSHOT|NEBIUS|NOVITA|NSCALE|NVIDIA_NIM|OLLAMA|PARASAIL"
    "|PERPLEXITY(AI)?|POE|QWEN|REKA|SAMBANOVA|TOGETHER(AI)?|VENICE|VLLM|VOLCENGINE|WATSONX|XAI|ZAI|ZHIPU(AI)?"
)
# Not any word: CODEX_GITHUB_PERSONAL_ACCESS_TOKEN and OPENAI_WEBHOOK_KEY open no model.
_QUALIFIERS = "API|AI|AUTH|OAUTH|AD|ADMIN|ACCESS|REFRESH|IDENTITY|AWS|AZURE|FOUNDRY|MANTLE|CODE|PROXY|MASTER|LIKE|GO"
NAMES = (
    rf"(^|_)({_PROVIDERS})(_({_QUALIFIERS}))*_(API)?(KEYS?|TOKEN)(_\d+)?$"
    r"|^(AWS_BEARER_TOKEN_BEDROCK|AZURE_API_KEY|AZURE_AD_TOKEN|(CO|OR|ARK|WX|NVIDIA)_API_KEY)$"
)
SHAPES = (
    r"^((sk-(ant|proj|svcacct|admin|or-v1)-|gsk_|xai-|pplx-|csk-|nvapi-|fw_)(?=.*[0-9A-Z])[\w-]{24,}"
    r"|sk-\w+T3BlbkFJ\w+|(ABSK|bedrock-api-key-)[\w+/=]{40,})$"
)
WORDS = r"[\w.+/~-]{12,}=*"
"""What may be a key inside a longer value, such as a header or a JSON configuration."""
KEPT_START = r"^(sk-ant-[a-z]+\d\d-|sk-(proj-|or-v1-)?|gsk_|xai-|AIza)?"
"""Programs check how a key starts, and some choose their way to log in by it."""


class Dummies(NamedTuple):
    """How to recognise a key, and what to put in its place. diverting.cjs reads the same fields."""

    known: list[str]
    """The `fingerprint` of each key that neither its name nor its shape gives away."""
    in_files: dict[str, str] = {}  # noqa: RUF012 (a tuple's default)
    """Dummies for the keys in `.env` files, set from the start, since loading such a file overrides nothing."""
    names: str = NAMES
    shapes: str = SHAPES
    words: str = WORDS
    kept_start: str = KEPT_START
    mark: str = MARK

    def without_keys(self, name: str, value: str) -> str:
        """The value that a variable gets. An empty one stays empty, so a program chooses the same provider."""
        if value and re.search(self.names, name.upper()):
            return self.dummy(value)
        if re.search("KEY|TOKEN|SECRET", name.upper()) and fingerprint(value) in self.known:  # However short.
            return self.dummy(value)
        return re.sub(self.words, lambda word: self.dummy(word[0]) if self._is_key(word[0]) else word[0], value)

    def dummy(self, key: str) -> str:
        """Unequal keys get unequal dummies, so a miss that a second key caused shows in the rerun too."""
        if self.mark in key:
            return key
        start = re.match(self.kept_start, key)
        return f"{start[0] if start else ''}{self.mark}{fingerprint(key)[:8]}"

    def _is_key(self, word: str) -> bool:
        return re.search(self.shapes, word) is not None or fingerprint(word) in self.known


def fingerprint(key: str) -> str:
    return sha256(key.encode(errors="replace")).hexdigest()
