"""A conversation's calls as the rows of Langfuse's, LangSmith's and MLflow's downloads."""

import json
from datetime import UTC, datetime


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def observations(chat):
    """As Langfuse's API has them."""
    for number, record in enumerate(chat.provider.records):
        request, counts = record["request"], record["response"]["usage"]
        cached = counts["prompt_tokens_details"]["cached_tokens"]
        yield {
            "id": f"o{number}",
            "traceId": "t",
            "type": "GENERATION",
            "startTime": moment(record["ts"]),
            "endTime": None,
            "sessionId": "shop",
            "model": request["model"],
            "input": {"tools": request["tools"], "messages": request["messages"]},
            "output": record["response"]["choices"][0]["message"],
            "usageDetails": {"input": counts["prompt_tokens"] - cached, "input_cached_tokens": cached, "output": 60},
        }


def blob_rows(chat):
    names = {"traceId": "trace_id", "startTime": "start_time", "endTime": "end_time", "sessionId": "session_id"}
    names |= {"model": "provided_model_name", "usageDetails": "usage_details"}
    for row in observations(chat):
        yield {names.get(key, key): value for key, value in row.items()} | {"input": json.dumps(row["input"])}


def runs(chat):
    for number, record in enumerate(chat.provider.records):
        yield {
            "id": f"r{number}",
            "run_type": "llm",
            "trace_id": "t",
            "parent_run_id": "root",
            "start_time": moment(record["ts"]).replace(tzinfo=None),
            "inputs": record["request"],
            "outputs": record["response"],
            "extra": None,
            "error": None,
        }
    root = {"id": "root", "run_type": "chain", "trace_id": "t", "extra": {"metadata": {"thread_id": "shop"}}}
    yield dict.fromkeys(("parent_run_id", "start_time", "inputs", "outputs", "error")) | root


def mlflow_2_rows(chat):
    for number, record in enumerate(chat.provider.records):
        values = {"spanType": "CHAT_MODEL", "spanInputs": record["request"], "spanOutputs": record["response"]}
        span = {"context": {"span_id": "0x01"}, "start_time": record["ts"] * 10**9, "status_code": "OK"}
        span["attributes"] = {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}
        info = {"request_id": f"t{number}", "request_metadata": {"mlflow.trace.session": "shop"}}
        yield {"request_id": f"t{number}", "trace": {"info": info, "data": {"spans": [span]}}}
