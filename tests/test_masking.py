import base64
import json
import random
import re

import anthropic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.analysis.diffing.volatile import steady
from replay.errors import ReplayError
from replay.masking.hiding import Hider
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.personal import PERSONAL, user_patterns
from replay.masking.secrets import CREDENTIALS
from replay.model import placeholders
from replay.model.call import Envelope, Origin, Outcome
from replay.store.folder import CaptureFolder, OpenCall
from tests.support import planted
from tests.support.conversations import Claude, Gpt
from tests.support.planted import leaks, sentence
from tests.support.server import Answer, message, message_events

KEY = Key(b"test")
API_KEY = planted.CREDENTIALS["anthropic"][1]


def masker():
    return Masker(KEY, CREDENTIALS + PERSONAL)


def on_disk(folder):
    return "".join(f"{path}\n{path.read_text()}" for path in folder.rglob("*.jsonl"))


@pytest.mark.parametrize("kind", planted.CREDENTIALS)
def test_no_part_of_a_call_takes_a_credential_to_disk(kind, tmp_path):
    text = sentence(kind)
    request = {
        "model": "m",
        "tools": [{"name": "t", "description": text, "input_schema": {"properties": {text: {"default": text}}}}],
        "system": text,
        "metadata": {"note": text},
        "messages": [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "input": {"nested": json.dumps([text])}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": f"a\n{text}\nb"}]},
        ],
    }
    headers = {"user-agent": text, "x-api-key": planted.CREDENTIALS[kind][1]}
    envelope = Envelope(f"https://api.anthropic.com/v1/messages?note={text}", {"user-agent": text}, text, text)
    folder = CaptureFolder(tmp_path / "captures", Masker(KEY), Origin())
    call = OpenCall(text, "1", 1e9, envelope, json.dumps(request).encode())
    folder.begin(call)
    folder.finish(call, Outcome(500, text, headers=headers), json.dumps(message(text)).encode())
    assert "[redacted:" in on_disk(tmp_path)
    assert leaks(on_disk(tmp_path), planted.CREDENTIALS[kind][1]) == []


def test_a_key_that_spans_stream_events_is_masked(server, tmp_path):
    server.answers.append(Answer(iter(message_events("Use ", *re.findall(".{1,7}", API_KEY), " for that."))))
    with (
        replay.capture(),
        anthropic.Anthropic(api_key="dummy", base_url=server.url) as client,
        client.messages.stream(model="m", max_tokens=9, messages=[{"role": "user", "content": "Hi"}]) as stream,
    ):
        assert stream.get_final_text() == f"Use {API_KEY} for that."
    assert re.search(r"Use \[redacted:key:[\w:]+\] for that", on_disk(tmp_path))
    assert "Qz7Lk" not in on_disk(tmp_path)


def test_the_calls_own_key_is_masked_whatever_it_looks_like(server, tmp_path):
    key = "plainwordsonlyhere"
    server.answers.append(Answer({"type": "error", "error": {"message": f"bad key {key}"}}, 401))
    with (
        replay.capture(),
        anthropic.Anthropic(api_key=key, base_url=server.url) as client,
        pytest.raises(anthropic.AuthenticationError),
    ):
        client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": f"Is {key} right?"}])
    assert "bad key [redacted:key:" in on_disk(tmp_path)
    assert key not in on_disk(tmp_path)


@pytest.mark.parametrize("kind", planted.SECRETS)
@pytest.mark.parametrize("depth", [1, 2])
def test_secrets_are_found_behind_escapes(kind, depth):
    text = f"é😀\n{sentence(kind)}\n"
    for _ in range(depth - 1):
        text = json.dumps({"output": text})
    spelled = "".join(
        f"\\u{ord(each):04x}" if each.isalnum() and each.isascii() else json.dumps(each)[1:-1] for each in text
    )
    plain, escaped = (json.loads(masker().body(body.encode())) for body in (json.dumps(text), f'"{spelled}"'))
    assert plain == escaped
    assert leaks(plain, planted.SECRETS[kind][1]) == []
    assert (plain if depth == 1 else json.loads(plain)["output"]).startswith("é😀\n")


@pytest.mark.parametrize("kind", planted.SECRETS)
def test_only_the_secret_goes_and_only_once(kind):
    masked = masker().text(f"before {sentence(kind)} after")
    assert re.sub(placeholders.REDACTED, "{}", masked).replace("\n", "") == (
        f"before {planted.SECRETS[kind][0]} after".replace("\n", "")
    )
    assert masker().text(masked) == masked


@pytest.mark.parametrize("value", ["josé@shop.example", "db.shop.internal", "10.1.2.3", "/home/nancy"])
def test_json_inside_a_string_stays_valid(value):
    nested = json.dumps([f"to:\n{value}", f"to: {value}"]).replace("/", "\\/")
    after_newline, after_space = (text[4:] for text in json.loads(masker().text(nested)))
    assert after_newline == after_space
    assert re.fullmatch(f"(/home/)?{placeholders.REDACTED}", after_space)


def test_equal_values_stay_equal_and_unequal_ones_unequal():
    first, again, other = masker().text("a@shop.example a@shop.example b@shop.example").split()
    assert first == again != other
    assert Masker(Key(b"other"), PERSONAL).text("a@shop.example") != first


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("api_key", "abc"),
        ("password", 48151623),
        ("password", "secret"),
        ("card", 4111111111111111),
        ("phoneNumber", "4155550173"),
    ],
)
def test_a_field_is_masked_by_its_name_and_a_number_by_its_digits(field, value):
    masked = json.loads(
        masker().body(json.dumps({field: value, "created": 1793610000, "n": 4111111111111112}).encode())
    )
    assert re.fullmatch(placeholders.REDACTED, masked.pop(field))
    assert masked == {"created": 1793610000, "n": 4111111111111112}


def test_base64_is_left_alone():
    noise = base64.b64encode(random.Random(1).randbytes(900)).decode()
    blob = f"{noise}/{planted.CREDENTIALS['aws'][1]}/4111111111111111/home/someone+14155550173/{noise}"
    fields = {
        "data": blob,
        "url": f"data:image/png;base64,{blob}",
        "text": f"Look: {blob}.",
        "signature": f"Eq-{API_KEY}",
    }
    assert masker().body(json.dumps(fields).encode()) == json.dumps(fields).encode()


@pytest.mark.parametrize(
    "code",
    [
        "token = next_token(stream)",
        "api_key = os.environ['OPENAI_API_KEY']",
        "self.access_token = response.access_token",
        "password = getpass.getpass()",
        "password: str | None = None",
        "password=password, secret=client_secret_value",
        'headers = {"Authorization": f"Bearer {token}"}',
        "max_tokens = 128000; task-management-and-risk-assessment-2024",
        "const token = config.oauth2.accessToken;",
        "secret = settings.S3_SECRET_KEY",
        "items[1::2] + std::vector<int> + a::b + threading.local()",
        "import com.shop.internal; .env.local; settings.local.json; logo@2x.png; @app.get",
        "2026-11-02 09:41:07.123456+01:00 1793610000123 v1.2.3 0.4111111111111111 100 200 300",
        "http://localhost:8080 127.0.0.1 https://api.openai.com/v1 550e8400-e29b-41d4-a716-446655440000",
        '{"password": {"type": "string"}, "max_tokens": 1000000}',
    ],
)
def test_source_code_is_not_masked(code):
    assert masker().text(code) == code
    assert masker().body(json.dumps([code]).encode()) == json.dumps([code]).encode()


def test_users_add_patterns():
    masked = Masker(KEY, user_patterns([r"ORD-\d+", r"Dr\. (?P<value>\w+)", "x*"])).text("ORD-12 for Dr. Who")
    assert re.sub(placeholders.REDACTED, "_", masked) == "_ for Dr. _"
    with pytest.raises(ReplayError, match=r"cannot mask '\(a'"):
        user_patterns(["(a"])


def hidden_capture(chat, path):
    folder = CaptureFolder(path, Hider(KEY, steady), Origin())
    for index, record in enumerate(chat.provider.records):
        call = OpenCall(
            "chat", str(index), record["ts"], Envelope(record["url"]), json.dumps(record["request"]).encode()
        )
        folder.begin(call)
        folder.finish(call, Outcome(200), json.dumps(record["response"]).encode())
    return path


@pytest.mark.parametrize("builder", [Claude, Gpt])
@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda chat: setattr(chat, "system", chat.system.replace("09:41", "09:42")), "volatile-value"),
        (lambda chat: setattr(chat, "system", "Be brief. " + chat.system), "system-changed"),
        (lambda chat: chat.tools.reverse(), "tools-reordered"),
        (lambda chat: chat.tools.insert(0, chat.tool("refund")), "tools-changed"),
        (lambda chat: chat.messages.__delitem__(slice(1, 3)), "history-dropped"),
    ],
)
def test_a_diagnosis_survives_hiding(builder, change, code, tmp_path):
    chat = builder()
    chat.system = "It is 09:41.\n" + chat.system
    change(chat.turns(4))
    plain, hidden = replay.why(chat.turns(2).save()), replay.why(hidden_capture(chat, tmp_path / "hidden"))
    assert [finding.code for finding in hidden.findings] == [code]
    assert [(call.verdict, call.parent, [cause.path for cause in call.causes]) for call in hidden.calls] == [
        (call.verdict, call.parent, [cause.path for cause in call.causes]) for call in plain.calls
    ]
    assert not re.search("parcel|search|query|call_a|09:4", on_disk(tmp_path / "hidden"))


def test_a_tools_data_is_content_even_under_the_apis_names():
    use = {"type": "tool_use", "name": "ward", "input": {"type": "oncology", "role": "nurse", "usage": {"dose": 4075}}}
    hidden = Hider(KEY, steady).body(json.dumps({"role": "assistant", "content": [use], "clinic": 9182}).encode())
    assert not re.search(r"ward|oncology|nurse|dose|clinic|\b4075|\b9182", hidden.decode())
    assert json.loads(hidden)["content"][0]["type"] == "tool_use"


@given(st.binary(max_size=20), st.sampled_from([b"", b"{", b'{"a":', b'["', b'{"type":"']))
def test_what_is_not_json_is_hidden_too(noise, start):
    assert b"my diagnosis" not in Hider(KEY, steady).body(start + noise + b"my diagnosis" + noise)


@pytest.mark.parametrize("kind", planted.SECRETS)
@pytest.mark.parametrize("colour", ["\x1b[m", "\x1b[1m", "\x1b[01;32m", "\x1b[38;5;208m"])
def test_a_terminals_colour_hides_no_secret(kind, colour):
    form, secret = planted.SECRETS[kind]
    assert leaks(masker().text(f"{colour}{form.format(secret)}\x1b[0m"), secret) == []


@pytest.mark.parametrize("secret", [API_KEY, "dave@corp.example", "4242424242424242"])
def test_a_tools_field_named_signature_is_masked(secret):
    assert secret.encode() not in masker().body(json.dumps({"input": {"signature": secret}}).encode())


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ("DB_PASSWORD='correct horse battery'", "battery"),
        ("Server=x;Pwd=hunter22;", "hunter22"),
        ("mysql --password hunter22", "hunter22"),
        ("curl -s -u admin:hunter22 https://example.com", "hunter22"),
        ("<password>hunter22</password>", "hunter22"),
        ("password=swordfish", "swordfish"),
        ("Cookie: theme=dark; sessionid=abcdef123456", "abcdef"),
        ({"password": {"type": "string", "default": "hunter22"}}, "hunter22"),
        ("redis://cachehost:6379", "cachehost"),
        ("root@buildbox:~$ ls", "buildbox"),
        ("C:\\Users\\Carol Smithy\\repos", "Smithy"),
        ("c:/users/carol/x", "carol"),
        ("file=%2Fhome%2Fcarol%2Fx", "carol"),
        ("o'brien@corp.example", "o'"),
    ],
)
def test_other_spellings_of_secrets(value, secret):
    assert secret.encode() not in masker().body(json.dumps({"value": value}).encode())


def test_a_users_pattern_is_anchored_by_line():
    own = Masker(KEY, user_patterns(["^Patient: (?P<value>.+)$"]))
    assert "Jane" not in own.text("Notes\nPatient: Jane Doe\nSeen today")
