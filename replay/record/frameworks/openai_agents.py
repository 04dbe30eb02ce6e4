"""The OpenAI Agents SDK, with its tracing on or off."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from replay.record.adapters.patching import Patcher
from replay.record.frameworks.clues import Clues, Recent, context_value, text
from replay.record.frameworks.runs import Run, inside, new_run

_GROUP = "_replay_group_id"
_NO_ID = "__fake_id__"  # Of every item that did not come from the Responses API.

_by_reply = Recent()
"""The conversation that each run's last reply belongs to, by the reply's ids. The next turn's input has one of them."""


def adapt_runner(module: ModuleType, patcher: Patcher) -> None:
    if (runner := getattr(module, "AgentRunner", None)) is None:  # Many programs have their own package `agents`.
        return
    real_run, real_streamed = runner.run, runner.run_streamed

    @patcher.replaces(runner, "run")  # `run_sync` calls it.
    async def run(*args: Any, **options: Any) -> Any:
        with inside(started := _start(args, options)):
            result = await real_run(*args, **options)
        _remember(started, result)
        return result

    @patcher.replaces(runner, "run_streamed")
    def run_streamed(*args: Any, **options: Any) -> Any:
        with inside(started := _start(args, options)):
            result = real_streamed(*args, **options)
        with suppress(Exception):
            result.run_loop_task.add_done_callback(lambda _: _remember(started, result))
        return result


def adapt_tracing(module: ModuleType, patcher: Patcher) -> None:
    """With tracing off, `trace(group_id=...)` drops its group."""
    if (provider := getattr(module, "DefaultTraceProvider", None)) is None:
        return
    real_create = provider.create_trace

    @patcher.replaces(provider, "create_trace")
    def create_trace(*args: Any, **kwargs: Any) -> Any:
        trace = real_create(*args, **kwargs)
        if (group := kwargs.get("group_id")) and not hasattr(trace, "group_id"):
            with suppress(Exception):
                setattr(trace, _GROUP, group)
        return trace


def _start(args: tuple[Any, ...], options: dict[str, Any]) -> Run | None:
    conversation, session, group = text(options.get("conversation_id")), options.get("session"), ""
    earlier = Clues(made_up=f"run-{os.urandom(6).hex()}")
    with suppress(Exception):
        trace = context_value("agents.tracing.scope", "_current_trace")
        config = options.get("run_config")
        group = text(_field(config, "group_id") or _field(trace, "group_id") or _field(trace, _GROUP))
        given = args[2] if len(args) > 2 else options.get("input")
        conversation = conversation or text(_field(given, "_conversation_id"))
        earlier = _continued(given, options.get("previous_response_id")) or earlier

    def read() -> Clues:
        span = context_value("agents.tracing.provider", "_runner_agent_span")
        # The order in which the SDK itself groups runs for the prompt cache.
        chosen = conversation or _id_of(session) or group or earlier.session
        return Clues(chosen, earlier.made_up, text(span and span.span_data.name))

    return new_run(read)


def _id_of(session: Any) -> str:
    try:
        return text(session.session_id) if session is not None else ""
    except Exception:  # One that OpenAI stores has no id until it is first used.
        return ""


def _continued(given: Any, previous_response: str | None) -> Clues | None:
    """`given` is a text, a history from `to_input_list()`, or the state of a run that was interrupted."""
    if previous_response:
        return _by_reply.get(previous_response)
    ids = _item_ids(reversed(given)) if isinstance(given, list) else _last_ids(_field(given, "_model_responses"))
    return next(filter(None, map(_by_reply.get, ids)), None)


def _remember(run: Run | None, result: Any) -> None:
    with suppress(Exception):
        if run:
            session, made_up, _ = run.read()
            for key in _last_ids(result.raw_responses):
                _by_reply.note(key, Clues(session, made_up))


def _last_ids(responses: list[Any] | None) -> Iterator[str]:
    for response in (responses or [])[-1:]:
        if response.response_id not in (None, _NO_ID):
            yield response.response_id
        yield from _item_ids(response.output[-1:])


def _item_ids(items: Iterable[Any]) -> Iterator[str]:
    for item in items:
        key = _field(_field(item, "provider_data"), "response_id") or _field(item, "id")
        if key and key != _NO_ID:
            yield key


def _field(owner: Any, name: str) -> Any:
    return owner.get(name) if isinstance(owner, dict) else getattr(owner, name, None)
