"""Langfuse's, LangSmith's and MLflow's downloads, in each container that they come in."""

import csv
import json
from pathlib import Path

import pytest

from replay.ingest.targets import read
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt
from tests.support.downloads import blob_rows, mlflow_2_rows, observations, runs
from tests.test_traces import CLOCKED, calls_in, save, usage, verdicts, with_clock


def in_cells(rows):
    return [{key: json.dumps(cell) if type(cell) is dict else cell for key, cell in row.items()} for row in rows]


def as_lines(rows):
    return save(*json.loads(json.dumps(rows, default=str)))


def as_array(rows):
    Path("export.json").write_text(json.dumps(rows, default=str))
    return Path("export.json")


def as_csv(rows):
    with open("export.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(in_cells(rows))
    return Path("export.csv")


def as_parquet(rows):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(in_cells(rows)), "export.parquet")
    return Path("export.parquet")


@pytest.mark.parametrize("container", [as_lines, as_array, as_csv, as_parquet])
@pytest.mark.parametrize("rows", [observations, blob_rows, runs, mlflow_2_rows])
def test_each_download_in_each_container(rows, container):
    chat = Gpt().turns(2)
    chat.system = "Be brief. " + chat.system
    path = container(list(rows(chat.turns(1))))
    calls, records = read(path).calls, chat.provider.records
    assert verdicts(path) == [("cold",), ("hit",), ("miss", "system-changed")]
    assert [(call.session, call.started) for call in calls] == [("shop", record["ts"]) for record in records]
    assert [usage(call)[0] for call in calls] == [record["response"]["usage"]["prompt_tokens"] for record in records]


@pytest.mark.parametrize(("rows", "field"), [(observations, "data"), (runs, "runs"), (mlflow_2_rows, "traces")])
def test_a_page_of_an_api(rows, field):
    Path("page.json").write_text(json.dumps({field: list(rows(with_clock(Gpt()))), "meta": {}}, default=str, indent=1))
    assert verdicts("page.json") == CLOCKED


def test_langfuse_has_the_session_on_the_trace_in_a_download_and_in_its_older_export():
    rows = json.loads(json.dumps([row | {"sessionId": None} for row in observations(Gpt().turns(1))], default=str))
    trace = {"id": "t", "timestamp": "2026-11-02 09:00:00.000000", "session_id": "shop", "release": "v2"}
    save(*rows, name="blob/observations.jsonl")
    save(trace | {"project_id": "p"}, name="blob/traces.jsonl")
    for path in (Path("blob"), save({"trace": trace, "observations": rows})):
        assert [(call.session, call.origin.release) for call in read(path).calls] == [("shop", "v2")]


@pytest.mark.parametrize(
    ("details", "counts"),
    [
        ({"input": 3, "input_cache_read": 900, "input_cache_creation": 50}, (953, 900, 50)),
        ({"input": 2000, "input_cached_tokens": 900, "input_audio_tokens": 7, "output": 5}, (2907, 900, None)),
        ({"input": 2000, "cache_read_input_tokens": 900, "output": 5, "total": 2005}, (2000, 900, None)),
        ({"input": "3", "cache_read_input_tokens": "0", "input_cache_creation_1h": "900"}, (903, 0, 900)),
        ({"prompt_tokens": 2000, "prompt_tokens_details": {"cached_tokens": 900}}, (2000, 900, None)),
    ],
)
def test_whether_langfuses_input_has_the_cache_in_it(details, counts):
    row = {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": "", "usageDetails": json.dumps(details)}
    [call] = calls_in(row)
    assert usage(call) == counts


def test_langsmith_without_inputs_and_outputs_still_has_the_servers_counts():
    row = {"id": "r", "run_type": "LLM", "prompt_tokens": "2000", "prompt_token_details": '{"cache_read": 900}'}
    [call] = calls_in(row)
    assert usage(call) == (2000, 900, None)
    assert "LANGSMITH_HIDE_INPUTS" in call.outcome.reported.writer.to_record


def test_langchains_parameters_show_that_no_marker_was_sent():
    chat = Claude()
    chat.marker = None
    rows = list(runs(chat.turns(2)))[:-1]
    for row in rows:
        request = row["inputs"]
        messages = [{"type": "system", "content": request["system"]}]
        messages += [
            each | {"role": None, "type": each["role"].replace("user", "human")} for each in request["messages"]
        ]
        parameters = {"_type": "anthropic-chat", "model": request["model"], "tools": request["tools"]}
        row |= {"inputs": {"messages": [messages]}, "extra": {"invocation_params": parameters}}
    assert verdicts(as_lines(rows))[1] == ("uncached", "no-breakpoint")


def test_failures_and_damage():
    good, failed, late = list(runs(Gpt().turns(3)))[:3]
    failed |= {"error": "RateLimitError('slow down')Traceback (most recent call last): ...", "outputs": None}
    path = as_lines([good, failed, late | {"start_time": "noon"}])
    assert [call.read_reply().error for call in read(path).calls if call.started] == ["", "RateLimitError('slow down')"]
    assert "trace.jsonl:3: start_time 'noon' is not a time" in run("why", path).stderr
