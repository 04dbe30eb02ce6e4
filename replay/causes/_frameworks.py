"""The frameworks that have a setting of their own for Claude's markers, and how to tell which one made a call."""

import re

from msgspec import Struct

from replay.analysis.stages import LinkedCall

HOUR = "1h"


class Framework(Struct, frozen=True):
    """All of this is in our own words. `tests/test_framework_fixes.py` runs the code between the backticks."""

    how: str
    """The instruction that marks the system prompt and the newest message. `%s` stands where a lifetime goes."""
    usual: str
    hour: str
    """What `%s` becomes for the default lifetime, and for an hour."""

    def to_mark(self) -> str:
        return self.how.replace("%s", self.usual)

    def to_mark_for_an_hour(self) -> str:
        return self.how.replace("%s", self.hour)


def _langchain_agent(middleware: str, module: str) -> Framework:
    return Framework(f"give create_agent `middleware=[{middleware}(%s)]` from {module}", "", 'ttl="1h"')


def _langchain_model(more: str = "") -> Framework:
    how = 'pass `cache_control={"type": "ephemeral"%s}` to the chat model\'s invoke()'
    return Framework(how + more, "", ', "ttl": "1h"')


def _either(agent: Framework, model: Framework) -> Framework:
    def both(for_agent: str, for_model: str) -> str:
        return f"{for_agent}; without create_agent, {for_model}"

    usual, hour = both(agent.to_mark(), model.to_mark()), both(agent.to_mark_for_an_hour(), model.to_mark_for_an_hour())
    return Framework("%s", usual, hour)


LANGCHAIN_AGENT = _langchain_agent("AnthropicPromptCachingMiddleware", "langchain_anthropic.middleware")
# That keyword alone marks only the newest message, which no other conversation can read.
LANGCHAIN_MODEL = _langchain_model(", and add the same to the SystemMessage's last block")
LANGCHAIN_AWS_AGENT = _langchain_agent("BedrockPromptCachingMiddleware", "langchain_aws.middleware.prompt_caching")
LANGCHAIN_AWS_MODEL = _langchain_model()
PYDANTIC_AI = Framework('give Pydantic AI\'s Agent `model_settings={"cache": %s}`', "True", '"1h"')
STRANDS = Framework(
    'give the Strands model `cache_config=CacheConfig(strategy="auto"%s)` from strands.models', "", ', ttl="1h"'
)
ADK = Framework(
    "give ADK's App `context_cache_config=ContextCacheConfig(%s)` from google.adk.agents.context_cache_config",
    "",
    "ttl_seconds=3600",
)
_POINTS = '[{"location": "message", "role": "system"%s}, {"location": "message", "index": -1%s}]'
_CONTROL = ', "control": {"type": "ephemeral", "ttl": "1h"}'
LITELLM = Framework(f"pass `cache_control_injection_points={_POINTS}` to LiteLLM", "", _CONTROL)
OPENAI_AGENTS = Framework(
    f'give the agent\'s ModelSettings `extra_args={{"cache_control_injection_points": {_POINTS}}}`', "", _CONTROL
)

_LANGCHAIN = LANGCHAIN_AGENT, LANGCHAIN_MODEL, _either(LANGCHAIN_AGENT, LANGCHAIN_MODEL)
_LANGCHAIN_AWS = LANGCHAIN_AWS_AGENT, LANGCHAIN_AWS_MODEL, _either(LANGCHAIN_AWS_AGENT, LANGCHAIN_AWS_MODEL)
# langchain-aws is left out: once imported, it adds its name to the header of every boto3 client.
_BY_USER_AGENT = {r"^pydantic-ai/": PYDANTIC_AI, r"\bstrands-agents(/| |$)": STRANDS, r"^Agents/Python": OPENAI_AGENTS}
_BY_WRITER = {"Pydantic AI": PYDANTIC_AI, "LiteLLM": LITELLM}
_OVER_LITELLM = {"strands": STRANDS, "google.adk": ADK}
# In any other format a gateway stands between, and most of these settings then do nothing.
_NATIVE_FORMATS = ("anthropic", "converse")


def framework_of(linked: LinkedCall) -> Framework | None:
    """The one that built this request. To be on the stack is not enough: its tools may call a model by themselves."""
    call = linked.call
    if "claude" not in linked.model.lower():
        return None
    if call.writer:
        return _BY_WRITER.get(call.writer.name)
    if call.dialect.name not in _NATIVE_FORMATS:
        return None
    user_agent, packages = call.envelope.headers.get("user-agent", ""), call.origin.stack.packages
    if named := next((each for sign, each in _BY_USER_AGENT.items() if re.search(sign, user_agent)), None):
        return named
    client, caller, *_ = (*packages, "", "")
    if user_agent.startswith("langchain-anthropic/") or caller == "langchain_anthropic":
        return _by_use(packages, *_LANGCHAIN)
    if caller == "langchain_aws":
        return _by_use(packages, *_LANGCHAIN_AWS)
    if client == "litellm" or user_agent.startswith("litellm/"):
        return _OVER_LITELLM.get(caller, LITELLM)
    return {("anthropic", "google.adk"): ADK, ("botocore", "pydantic_ai"): PYDANTIC_AI}.get((client, caller))


def _by_use(packages: tuple[str, ...], agent: Framework, model: Framework, either: Framework) -> Framework:
    """An async call runs in a task of its own, whose stack does not show who asked for it."""
    if "langgraph" not in packages:
        return either
    return agent if "langchain" in packages else model
