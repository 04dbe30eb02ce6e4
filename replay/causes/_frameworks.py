"""The frameworks that have a setting of their own for Claude's markers, and how to tell which one made a call."""

import re

from msgspec import Struct

from replay.analysis.stages import LinkedCall

HOUR = "1h"


class Framework(Struct, frozen=True):
    """All of this is in our own words. `tests/test_framework_fixes.py` runs the code between the backticks."""

    to_mark: str
    """The instruction that marks the system prompt and the newest message, with the default lifetime."""
    to_mark_for_an_hour: str


def _framework(how: str, *, usual: str = "", hour: str) -> Framework:
    """Each `%s` in `how` becomes `usual` for the default lifetime, and `hour` for an hour."""
    return Framework(how.replace("%s", usual), how.replace("%s", hour))


def _langchain_agent(middleware: str, module: str) -> Framework:
    return _framework(f"give create_agent `middleware=[{middleware}(%s)]` from {module}", hour='ttl="1h"')


def _langchain_model(more: str = "") -> Framework:
    how = 'pass `cache_control={"type": "ephemeral"%s}` to the chat model\'s invoke()'
    return _framework(how + more, hour=', "ttl": "1h"')


LANGCHAIN_AGENT = _langchain_agent("AnthropicPromptCachingMiddleware", "langchain_anthropic.middleware")
# That keyword alone marks only the newest message, which no other conversation can read.
LANGCHAIN_MODEL = _langchain_model(", and add the same to the SystemMessage's last block")
LANGCHAIN_AWS_AGENT = _langchain_agent("BedrockPromptCachingMiddleware", "langchain_aws.middleware.prompt_caching")
LANGCHAIN_AWS_MODEL = _langchain_model()
PYDANTIC_AI = _framework('give Pydantic AI\'s Agent `model_settings={"cache": %s}`', usual="True", hour='"1h"')
STRANDS = _framework(
    'give the Strands model `cache_config=CacheConfig(strategy="auto"%s)` from strands.models', hour=', ttl="1h"'
)
ADK = _framework(
    "give ADK's App `context_cache_config=ContextCacheConfig(%s)` from google.adk.agents.context_cache_config",
    hour="ttl_seconds=3600",
)
_POINTS = '[{"location": "message", "role": "system"%s}, {"location": "message", "index": -1%s}]'
_CONTROL = ', "control": {"type": "ephemeral", "ttl": "1h"}'
LITELLM = _framework(f"pass `cache_control_injection_points={_POINTS}` to LiteLLM", hour=_CONTROL)
OPENAI_AGENTS = _framework(
    f'give the agent\'s ModelSettings `extra_args={{"cache_control_injection_points": {_POINTS}}}`', hour=_CONTROL
)

# langchain-aws is left out: once imported, it adds its name to the header of every boto3 client.
_BY_USER_AGENT = {r"^pydantic-ai/": PYDANTIC_AI, r"\bstrands-agents(/| |$)": STRANDS, r"^Agents/Python": OPENAI_AGENTS}
_BY_WRITER = {"Pydantic AI": PYDANTIC_AI, "LiteLLM": LITELLM}
_OVER_LITELLM = {"strands": STRANDS, "google.adk": ADK}
# In any other format a gateway stands between, and most of these settings then do nothing.
_NATIVE_FORMATS = ("anthropic", "converse")


def framework_of(linked: LinkedCall) -> Framework | None:
    """The one that built this request. Being on the stack is not enough: its tools may call a model themselves."""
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
        return _by_use(packages, LANGCHAIN_AGENT, LANGCHAIN_MODEL)
    if caller == "langchain_aws":
        return _by_use(packages, LANGCHAIN_AWS_AGENT, LANGCHAIN_AWS_MODEL)
    if client == "litellm" or user_agent.startswith("litellm/"):
        return _OVER_LITELLM.get(caller, LITELLM)
    return {("anthropic", "google.adk"): ADK, ("botocore", "pydantic_ai"): PYDANTIC_AI}.get((client, caller))


def _by_use(packages: tuple[str, ...], agent: Framework, model: Framework) -> Framework:
    """Both, unless the stack shows which. An async call's does not, since it runs in a task of its own."""
    if "langgraph" in packages:
        return agent if "langchain" in packages else model
    return Framework(
        f"{agent.to_mark}; without create_agent, {model.to_mark}",
        f"{agent.to_mark_for_an_hour}; without create_agent, {model.to_mark_for_an_hour}",
    )
