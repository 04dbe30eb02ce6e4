"""A scripted support agent with a clock in its system prompt, run through the real hook."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

import httpx2

from replay.record.hook import Capture
from replay.record.naming import session
from replay.record.recorder import Recorder
from replay.rerun.simulated_provider import URL, SimulatedProvider
from replay.store.pruning import remove_session

SESSION = "demo-simulated"

_MARKER = {"cache_control": {"type": "ephemeral"}}
_PRODUCTS = ("tents", "stoves", "boots", "jackets", "sleeping bags", "backpacks", "lanterns", "ropes", "maps", "kayaks")
_REGIONS = ("Austria", "Canada", "Chile", "Finland", "Japan", "Kenya", "Norway", "Portugal")
_STEPS = (
    ("find_customer", "I will look up your account first."),
    ("list_orders", "Found you. Now your recent orders."),
    ("track_parcel", "The tent shipped last week. Checking the parcel."),
    ("check_stock", "The carrier lost it. Let me see whether we have another."),
    ("create_shipment", "We do. Sending a replacement."),
)


def record_demo(folder: Path) -> None:
    """Replaces the session of an earlier demo."""
    remove_session(folder, SESSION)
    client = httpx2.Client(transport=httpx2.MockTransport(SimulatedProvider(_replies())))
    with Capture(folder, Recorder(folder)), session(SESSION, agent="support"), client:
        _run_agent(client)


def _run_agent(client: httpx2.Client) -> None:
    schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    tools = [
        {"name": name, "description": name.replace("_", " ").capitalize() + ".", "input_schema": schema}
        for name, _ in _STEPS
    ]
    history: list[dict[str, Any]] = []
    newest: dict[str, Any] = {"type": "text", "text": "My tent never arrived. Can you help?"}
    for turn in count():
        now = datetime.now() + timedelta(seconds=7 * turn)  # As if each turn took a while.
        system = f"You are the support agent of an outdoor shop.\nThe time is {now:%H:%M:%S}.\n\n{_handbook()}"
        request = {
            "model": "claude-sonnet-4-6",
            "max_tokens": 1024,
            "tools": tools,
            "system": [{"type": "text", "text": system} | _MARKER],
            "messages": [*history, {"role": "user", "content": [newest | _MARKER]}],
        }
        reply = client.post(URL, json=request).json()
        if reply["stop_reason"] != "tool_use":
            return
        history += [{"role": "user", "content": [newest]}, {"role": "assistant", "content": reply["content"]}]
        call = reply["content"][-1]
        rows = (
            f"{call['name']} record {row}: {_PRODUCTS[row % 10]}, {_REGIONS[row % 8]}, in order" for row in range(60)
        )
        newest = {"type": "tool_result", "tool_use_id": call["id"], "content": "\n".join(rows)}


def _handbook() -> str:
    return "\n".join(
        f"Unused {product} sent to {region} can be returned within {14 + 2 * len(product)} days, with the receipt. "
        f"If the carrier loses them, send a replacement from the nearest warehouse, free of charge."
        for product in _PRODUCTS
        for region in _REGIONS
    )


def _replies() -> Iterator[list[dict[str, Any]]]:
    for number, (tool, words) in enumerate(_STEPS):
        call = {"type": "tool_use", "id": f"toolu_demo_{number}", "name": tool, "input": {"query": "tent"}}
        yield [{"type": "text", "text": words}, call]
    yield [{"type": "text", "text": "A new tent is on its way."}]
