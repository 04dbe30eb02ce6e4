"""OTLP: its encodings and conventions, which spans are one call, and what a partial trace may be blamed for."""

import base64
import json
import random
from pathlib import Path

import pytest

from replay.ingest.intake import FileIntake, Intake
from replay.ingest.readers.otlp import OtlpReader
from replay.ingest.targets import read
from replay.ingest.traces.requests import without_attachment_ids
from replay.model.call import Visible
from tests.support.commands import run, run_json
from tests.support.conversations import Claude, Gpt
from tests.support.spans import START, anthropic_call, attributes, batch, event, log_batch, span, text

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}
HELLO = {"gen_ai.input.messages": text([{"role": "user", "parts": [{"type": "text", "content": "Hello"}]}])}
CLOCKED = [("cold",), ("miss", "volatile-value"), ("miss", "volatile-value")]


def save(*batches, name="trace.jsonl"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(each) + "\n" for each in batches))
    return Path(name)


def calls_in(*batches):
    intake = read(save(*batches))
    assert intake.warnings() == []
    return intake.calls


def counted(tokens, read=0, **more):
    return CHAT | {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.cache_read.input_tokens": read} | more


def usage(call):
    counts = call.read_reply().usage
    return counts.input, counts.read, counts.write


def spans_of(chat, attributes_of=anthropic_call, **options):
    return [
        span(f"call-{number}", attributes_of(record["request"], record["response"]), started=record["ts"], **options)
        for number, record in enumerate(chat.provider.records)
    ]


def verdicts(target):
    return [(call["verdict"], *(each["code"] for each in call["causes"])) for call in run_json("why", target)["calls"]]


def with_clock(chat):
    rules = chat.system
    for second in range(3):
        chat.system = f"It is 2026-11-02T09:00:{second}0Z.\n{rules}"
        chat.turn()
    return chat


def test_every_encoding_of_a_batch_gives_the_same_calls():
    def other_encoding(fields):
        ids = {key: base64.b64encode(bytes.fromhex(fields[key])).decode() for key in fields if key.endswith("Id")}
        return fields | ids | {key: int(fields[key]) for key in fields if key == "intValue" or key.endswith("Nano")}

    calls, root = spans_of(with_clock(Claude()), parent="root"), span("root", {"session.id": "shop"})
    Path("indented.json").write_text(json.dumps(batch(*calls, root), indent=2))
    save(*(batch(each) for each in (root, *reversed(calls))), name="reversed.jsonl")
    save(json.loads(json.dumps(batch(*calls)), object_hook=other_encoding), batch(root), name="protobuf.jsonl")
    for name in ("indented.json", "reversed.jsonl", "protobuf.jsonl"):
        assert verdicts(name) == CLOCKED
        assert {call.session for call in read(Path(name)).calls} == {"shop"}


def test_names_come_from_the_nearest_span_that_has_them():
    [first, second] = calls_in(
        batch(
            span("first", counted(50) | {"gen_ai.conversation.id": "made-up"}, parent="helper"),
            span("helper", {"openinference.span.kind": "AGENT"}, parent="root"),
            span("second", counted(60), parent="root", started=START + 9),
            span("root", {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "lead", "session.id": "s"}),
            resource={"service.version": "1.2", "host.name": "web-1"},
        )
    )
    assert [(call.session, call.envelope.agent) for call in (first, second)] == [("s", "helper"), ("s", "lead")]
    assert (first.origin.release, first.origin.host) == ("1.2", "web-1")
    assert first.outcome.reported.thread != second.outcome.reported.thread


def test_a_session_that_was_scrubbed_or_is_one_of_several_names_nothing():
    scrubbed = span("a", counted(50) | {"session.id": "[Scrubbed due to 'session']"}, trace="other")
    sessions = [span(name, {"session.id": name}) for name in ("one", "two")]
    assert [call.session for call in calls_in(batch(scrubbed, span("b", counted(60)), *sessions))] == ["trace"] * 2


def test_a_trace_is_joined_across_files():
    fields = counted(50) | {"gen_ai.response.id": "r1"}
    details = event("gen_ai.client.inference.operation.details", "call", time=START + 2, fields=fields | HELLO)
    save(batch(span("call", fields, parent="root")), name="out/1.jsonl")
    save(log_batch(details), name="out/2.jsonl")
    save(batch(span("root", {"session.id": "shop"}), span("call", fields, parent="root")), name="out/3.jsonl")
    [call] = read(Path("out")).calls
    assert (call.session, call.started, Visible.HISTORY in call.visible) == ("shop", START, True)


@pytest.mark.parametrize(
    ("one", "other", "count"),
    [
        ({"id": "r"}, {"id": "r", "trace": "other"}, 1),
        ({"id": "r"}, {"id": "r", "started": START + 3}, 1),
        ({"id": "r"}, {"id": "r", "started": START + 4}, 2),
        ({}, {"parent": "one"}, 1),
        ({"id": "r"}, {"id": "s", "parent": "one"}, 2),
        ({}, {"scope": "another.library"}, 1),
        ({}, {"scope": "another.library", "started": START + 4}, 2),
        ({}, {}, 2),
    ],
)
def test_which_two_spans_are_one_call(one, other, count):
    def made(name, id=None, scope="a.library", **options):
        return batch(span(name, counted(50) | {"gen_ai.response.id": id}, **options), scope=scope)

    assert len(calls_in(made("one", **one), made("other", **other))) == count


def test_totals_embeddings_and_tools_are_no_calls():
    inner = [span(f"in-{n}", counted(50 + n), parent="loop", started=START + n) for n in range(2)]
    others = [
        span(name, counted(101) | {"gen_ai.operation.name": name}) for name in ("invoke_agent", "embeddings", "tool")
    ]
    calls = calls_in(batch(span("loop", counted(101), seconds=9), *inner, *others))
    assert [usage(call)[0] for call in calls] == [50, 51]
    assert read(save(batch(*others))).warnings() == ["3 entries are not a call to a model"]


def test_a_failed_span_is_an_error_but_a_failed_attempt_is_not():
    failed = {"status": {"code": 2, "message": "Overloaded"}}
    attempt = span("attempt", CHAT | {"http.response.status_code": 529}, parent="retried", **failed)
    refused = span("refused", CHAT | HELLO, trace="other", started=START + 500, **failed)
    path = save(
        batch(span("retried", counted(50) | HELLO), attempt, span("ok", counted(50), parent="retried"), refused)
    )
    assert verdicts(path) == [("cold",), ("error",)]
    assert [call.read_reply().error for call in read(path).calls] == ["", "Overloaded"]


def test_a_writer_that_once_counts_the_cache_apart_always_does():
    spans = [span("a", counted(10, 900)), span("b", counted(2000, 900), started=START + 9)]
    assert [usage(call)[0] for call in calls_in(batch(*spans))] == [910, 2900]
    assert [usage(call)[0] for call in calls_in(batch(spans[1]))] == [2000]


def test_a_missing_count_is_zero_only_from_a_writer_that_has_such_counts():
    silent, reads = span("a", CHAT | {"gen_ai.usage.input_tokens": 50}), span("b", counted(60, 40), started=START + 9)
    assert usage(calls_in(batch(silent, scope="unknown"))[0]) == (50, None, None)
    assert usage(calls_in(batch(silent, reads, scope="unknown"))[0]) == (50, 0, None)
    assert usage(calls_in(batch(silent))[0]) == (50, 0, None)


def _counts(reply):
    counts = reply["usage"]
    return counts["prompt_tokens"], counts["prompt_tokens_details"]["cached_tokens"]


def _spread(prefix, value):
    if type(value) not in (dict, list):
        return {prefix: value}
    items = value.items() if type(value) is dict else enumerate(value)
    return {key: leaf for name, inner in items for key, leaf in _spread(f"{prefix}.{name}", inner).items()}


def old_openllmetry(request, reply):
    functions = [tool["function"] | {"parameters": text(tool["function"]["parameters"])} for tool in request["tools"]]
    fields = {"llm.request.type": "chat", "gen_ai.request.model": request["model"]}
    fields |= zip(("gen_ai.usage.prompt_tokens", "gen_ai.usage.cache_read_input_tokens"), _counts(reply), strict=True)
    return fields | _spread("gen_ai.prompt", request["messages"]) | _spread("llm.request.functions", functions)


def flat_openinference(request, reply):
    fields = {"openinference.span.kind": "LLM", "llm.model_name": request["model"], "input.value": "The question"}
    fields |= zip(("llm.token_count.prompt", "llm.token_count.prompt_details.cache_read"), _counts(reply), strict=True)
    fields |= _spread("llm.tools", [{"tool": {"json_schema": text(tool)}} for tool in request["tools"]])
    return fields | _spread("llm.input_messages", [{"message": each} for each in request["messages"]])


def old_logfire(request, reply):
    said = {"message": reply["choices"][0]["message"], "usage": reply["usage"]}
    return {"request_data": text(request), "response_data": text(said)}


def vercel(request, reply):
    fields = {"ai.operationId": "ai.streamText.doStream", "ai.model.id": request["model"]}
    fields |= zip(("ai.usage.inputTokens", "ai.usage.cachedInputTokens"), _counts(reply), strict=True)
    return fields | {
        "ai.prompt.messages": text(request["messages"]),
        "ai.prompt.tools": list(map(text, request["tools"])),
    }


@pytest.mark.parametrize("convention", [old_openllmetry, flat_openinference, old_logfire, vercel])
def test_other_conventions(convention):
    assert verdicts(save(batch(*spans_of(with_clock(Gpt()), convention)))) == CLOCKED
    chat = Gpt().turns(7)  # Past ten messages, where the order of numbers and of texts differ.
    chat.tools.pop(0)
    found = verdicts(save(batch(*spans_of(chat.turns(1), convention))))
    assert found == [("cold",), *[("hit",)] * 6, ("miss", "tools-changed")]


@pytest.mark.parametrize("as_logs", [True, False])
def test_an_event_for_each_message(as_logs):
    records = with_clock(Gpt()).provider.records
    spans, logged = [], []
    for number, record in enumerate(records):
        name, started = f"call-{number}", record["ts"]
        events = [(f"gen_ai.{each['role']}.message", each) for each in record["request"]["messages"]]
        events.append(("gen_ai.choice", {"message": record["response"]["choices"][0]["message"]}))
        inside = [
            {"name": kind, "attributes": attributes({"gen_ai.event.content": text(body)})} for kind, body in events
        ]
        spans.append(
            span(name, counted(*_counts(record["response"])), started=started, events=[] if as_logs else inside)
        )
        logged += [event(kind, name, time=started + at / 100, body=body) for at, (kind, body) in enumerate(events)]
    random.Random(0).shuffle(logged)
    path = save(batch(*spans), *(map(log_batch, logged) if as_logs else ()))
    assert verdicts(path) == CLOCKED
    assert [block.kind for block in read(path).calls[0].read_reply().blocks] == ["text", "call"]


def test_the_system_prompt_is_visible_only_from_a_writer_that_has_shown_one():
    bare = span("a", counted(50) | HELLO)
    instructed = span("b", counted(60) | HELLO | {"gen_ai.system_instructions": "Be brief."}, started=START + 9)
    assert Visible.SYSTEM not in calls_in(batch(bare))[0].visible
    assert Visible.SYSTEM in calls_in(batch(bare, instructed))[0].visible


def test_litellms_counts_are_in_a_printed_dict():
    printed = str({"prompt_tokens": 900, "prompt_tokens_details": {"cached_tokens": 800, "audio_tokens": None}})
    fields = CHAT | {"gen_ai.usage.input_tokens": 900}
    for value, counts in ((printed, (900, 800, None)), (printed[:-9], (900, None, None))):
        [call] = calls_in(batch(span("call", fields | {"metadata.usage_object": value}), scope="litellm"))
        assert usage(call) == counts


def test_a_call_that_was_taken_away_is_not_handed_on_again():
    """As when a file is followed, and the span around a call ends later."""
    intake = Intake()
    reader = OtlpReader(FileIntake(Path("trace.jsonl"), intake))
    for spans, count in (([span("call", counted(50), parent="root")], 1), ([span("root", {"session.id": "s"})], 0)):
        intake.calls.clear()
        reader.feed(1, text(batch(*spans)).encode())
        reader.finish()
        assert len(intake.calls) == count


def test_a_marker_that_moves_inside_flattened_text_is_no_edit():
    def flattened(request, reply):
        messages = [{"role": each["role"], "content": text(each["content"])} for each in request["messages"]]
        return anthropic_call(None, reply) | _spread("gen_ai.prompt", [{"role": "system", "content": "x"}, *messages])

    chat = Claude().turns(2)
    chat.turn(pause=400)
    assert verdicts(save(batch(*spans_of(chat, flattened)))) == [("cold",), ("hit",), ("miss", "expired")]


def test_with_markers_lost_the_usage_says_how_far_the_cache_reaches():
    def mark_only_the_system_prompt(request):
        del request["messages"][-1]["content"][-1]["cache_control"]

    chat = Claude()
    for pause in (10, 10, 10, 400):
        chat.turn(pause, edit=mark_only_the_system_prompt)
        chat.messages[0]["content"][0]["text"] += " Please."  # Behind the marker, so it costs nothing.
    assert verdicts(save(batch(*spans_of(chat)))) == [("cold",), ("hit",), ("hit",), ("miss", "expired")]


def test_with_markers_lost_none_is_said_to_be_missing():
    chat = Claude()
    chat.marker = None
    assert verdicts(save(batch(*spans_of(chat.turns(2)))))[1] == ("uncached", "not-visible")
    as_arguments = spans_of(chat, lambda *call: anthropic_call(*call, "openinference"))
    assert verdicts(save(batch(*as_arguments)))[1] == ("uncached", "no-breakpoint")


@pytest.mark.parametrize(
    ("fields", "options", "advice"),
    [
        ({"gen_ai.input.messages": HELLO["gen_ai.input.messages"][:-9]}, {}, "VALUE_LENGTH_LIMIT"),
        ({"gen_ai.input.messages": HELLO["gen_ai.input.messages"][:-2]}, {}, "VALUE_LENGTH_LIMIT"),
        (HELLO | {"gen_ai.system_instructions": '[{"type":"text","content":"You'}, {}, "VALUE_LENGTH_LIMIT"),
        (HELLO | {"anthropic.content.truncated": True}, {}, "MAX_CONTENT_BYTES"),
        (HELLO, {"droppedAttributesCount": 1}, "ATTRIBUTE_COUNT_LIMIT"),
        ({"gen_ai.prompt.1.role": "user", "gen_ai.prompt.1.content": "Hello"}, {}, "ATTRIBUTE_COUNT_LIMIT"),
        ({"gen_ai.input.messages": '[{"role":"user","parts":[{"type":"text"}]}]'}, {}, "CAPTURE_MESSAGE_CONTENT"),
        (_spread("llm.input_messages.0.message", {"role": "user", "content": "__REDACTED__"}), {}, "CAPTURE_MESSAGE"),
    ],
)
def test_a_prompt_that_is_cut_or_hidden_counts_as_absent(fields, options, advice):
    [call] = calls_in(batch(span("call", counted(50) | fields, **options)))
    assert (call.visible, usage(call)) == (Visible.TIMES, (50, 0, None))
    assert advice in call.outcome.reported.writer.to_record


def test_an_sdks_arguments_are_the_request_without_what_it_does_not_send():
    arguments = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Hello"}]}
    given = arguments | {"timeout": 5, "extra_headers": {"a": "b"}, "extra_body": {"cache_salt": "x"}}
    [call] = calls_in(batch(span("call", CHAT | {"input.value": text(given)}, droppedAttributesCount=9)))
    assert (call.dialect.name, call.request.value()) == ("chat", arguments | {"cache_salt": "x"})
    assert call.visible == Visible.ALL & ~Visible.WIRE_FORM


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"resourceSpans": [{"scopeSpans": [{"spans": [', "not valid JSON"),
        ('{"resourceSpans": [{"scopeSpans": 3}]}', "it is not OTLP: Expected `array | null`, got `int`"),
        (json.dumps(batch(span("a", CHAT) | {"startTimeUnixNano": "noon"})), "'noon' is not a time in nanoseconds"),
    ],
)
def test_a_damaged_line_is_named_and_the_rest_is_read(line, cause):
    good = json.dumps(batch(span("call", counted(50))))
    Path("trace.jsonl").write_text(f"{good}\n{line}\n")
    assert f"trace.jsonl:2: {cause}" in run("why", "trace.jsonl").stderr
    assert len(read(Path("trace.jsonl")).calls) == 1


def test_half_a_character_and_a_span_that_is_its_own_parent_do_no_harm():
    [call] = calls_in(batch(span("call", counted(50) | HELLO | {"note": "cut \ud83d"}, parent="call")))
    assert usage(call) == (50, 0, None)


def test_the_diagnosis_survives_an_import_and_a_bundle():
    path = save(batch(*spans_of(with_clock(Claude()))))
    run("import", path)
    assert verdicts("captures") == CLOCKED
    for number, options in enumerate(([], ["--full"], ["--no-content"])):
        run("export", path, "-o", bundle := f"bundle-{number}.jsonl", *options)
        assert verdicts(bundle) == CLOCKED


def test_commands_that_send_a_request_say_that_a_normalised_one_will_not_do(server):
    path = save(batch(*spans_of(with_clock(Claude()))))
    assert "replay.capture()" in run("whatif", path, "--fix").stdout
    assert "replay.capture()" in run("resend", path, "--to", server.url, "--yes", status=2).stderr
    assert "replay.capture()" in run("run", "--replies", path, "--", "true", status=2).stderr
    assert server.received == []


def test_an_sdks_arguments_can_be_mended_and_sent_again(server):
    path = save(batch(*spans_of(with_clock(Claude()), lambda *call: anthropic_call(*call, "openinference"))))
    run("resend", path, "--fix", "--to", server.url, "--yes", "--rate", "6000")
    assert [request.path for request in server.received] == ["/v1/messages"] * 3
    assert len({json.dumps(json.loads(request.body)["system"]) for request in server.received}) == 1


@pytest.mark.parametrize("parent", [None, "turn"])
def test_the_two_halves_of_a_stream_are_one_call_with_or_without_a_span_around_them(parent):
    end = {"logfire.span_type": "log", "logfire.msg_template": "streaming response from {model}", "duration": 2.0}
    spans = []
    for number in range(2):  # Two equal requests, side by side.
        counts = {"gen_ai.usage.input_tokens": 3000, "gen_ai.response.id": f"reply-{number}"}
        start_trace, end_trace = ("one", "one") if parent else (f"a{number}", f"b{number}")
        spans.append(span(f"start{number}", CHAT | HELLO, trace=start_trace, parent=parent, seconds=0))
        spans.append(
            span(f"end{number}", CHAT | HELLO | end | counts, trace=end_trace, parent=parent, started=START + 3)
        )
    calls = read(save(batch(*spans, scope="logfire.openai"))).calls
    assert [call.read_reply().usage.input for call in calls] == [3000, 3000]


def test_mlflow_s_link_to_an_image_is_the_same_on_every_call():
    def link(number, size):
        ids = f"{number}" * 8 + "-1599-4927-9873-d02ac195a2a8", f"{number}" * 32
        return without_attachment_ids(
            f'"mlflow-attachment://{ids[0]}?content_type=png&trace_id=tr-{ids[1]}&size={size}"'
        )

    assert link(1, 70) == link(2, 70) != link(2, 71)


@pytest.mark.parametrize(("alone", "warns"), [(3, False), (4, True)])
def test_calls_that_nothing_ties_together_get_no_all_clear(alone, warns):
    def call(number, trace, read):
        counts = {"gen_ai.usage.input_tokens": 3000 + number, "gen_ai.usage.cache_read.input_tokens": read}
        return span(f"call{number}", CHAT | counts, trace=trace, started=START + number * 5)

    tied = [call(number, "tied", number and 2944) for number in range(4)]
    path = save(batch(*tied, *(call(number, f"own{number}", 0) for number in range(4, 4 + alone))))
    assert ("No cache misses" not in run("why", path).stdout) == ("session.id" in run("check", path).stdout) == warns


def test_a_call_whose_spans_lie_in_two_files_is_imported_once():
    told = CHAT | {"gen_ai.response.id": "reply", "gen_ai.usage.input_tokens": 3000}
    save(batch(span("sdk", told, parent="call"), scope="com.anthropic.sdk.python"), name="traces/a.jsonl")
    save(batch(span("call", told | HELLO | {"session.id": "shop"})), name="traces/b.jsonl")
    assert [run_json("import", "traces")["added_calls"] for _ in range(2)] == [1, 0]
    assert [(call["session"], call["request_logged"]) for call in run_json("why")["calls"]] == [("shop", True)]
