"""A logger's mark is never blamed, and a program's own cut still is."""

import json
import time

import pytest
from msgspec.structs import replace

import replay
from replay.analysis.diffing.cuts import cut_between
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.ingest.targets import read
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt, prose

LITELLM = "... (litellm_truncated skipped {} chars) ..."
NUMBERED = [
    LITELLM,
    "...[{} chars omitted]...",
    "\n<truncated {} bytes>\n",
    "({:,} more characters)",
    " …{} characters truncated… ",
    "[... +{} chars ...]",
    "... [{} chars] ...",
]
BARE = ["...", "…", " [truncated]", "\n[...]\n", " <snip> ", "...truncated"]
IMAGE = "iVBORw0KGgo" * 900
STAND_INS = [
    "[base64_data truncated: 7.3KB]",
    "@@@langfuseMedia:type=image/png|id=a{}|source=bytes@@@",
    '<helicone-asset-id key="{}f"/>',
    "[Blob substitute]",
]


def cut(text, mark, head=300, tail=700):
    return text[:head] + mark.format(len(text) - head - tail) + text[len(text) - tail :]


def cut_system(records, mark, **ends):
    for record in records:
        block = record["request"]["system"][0]
        block["text"] = cut(block["text"], mark, **ends)


def told(chat):
    return [(cause.code, cause.evidence) for cause in replay.why(chat.save()).calls[-1].causes]


def edited(at):
    chat = Claude().turns(2)
    chat.system = chat.system[:at] + "Never promise a date. " + chat.system[at:]
    return chat.turns(1)


@pytest.mark.parametrize("tail", [0, 700])
@pytest.mark.parametrize("mark", NUMBERED)
def test_a_change_behind_a_mark_is_placed_in_the_hidden_part(mark, tail):
    chat = edited(4000).turns(1)
    cut_system(chat.provider.records, mark, tail=tail)
    calls = replay.why(chat.save()).calls
    assert [call.verdict for call in calls] == ["cold", "hit", "miss", "hit"]
    [cause] = calls[2].causes
    assert (cause.code, cause.evidence, cause.path, cause.excerpt) == (
        "not-visible",
        "suspected",
        "system[0].text",
        None,
    )
    assert "longer by about 22 characters" in cause.summary
    assert "replay.capture()" in cause.fix


def test_a_mark_in_kilobytes_shows_a_change_too():
    chat = edited(4000)
    for record, size in zip(chat.provider.records, (8, 8, 9), strict=True):
        cut_system([record], f"<truncated {size} KB>")
    assert told(chat) == [("not-visible", "suspected")]


@pytest.mark.parametrize("mark", NUMBERED[:2])
@pytest.mark.parametrize("at", [100, -200])
def test_an_edit_beside_a_cut_is_quoted_instead_of_the_marks_number(mark, at):
    chat = edited(at)
    cut_system(chat.provider.records, mark)
    [cause] = replay.why(chat.save()).calls[-1].causes
    assert (cause.code, "ever promise a date" in cause.excerpt.added) == ("system-changed", True)


@pytest.mark.parametrize("mark", NUMBERED + BARE)
@pytest.mark.parametrize("earlier_head", [None, 4000])
def test_a_cut_that_starts_or_moves_only_in_the_log_is_not_blamed(mark, earlier_head):
    chat = Claude().turns(2)
    chat.turn(read=0)
    cut_system(chat.provider.records[:2] if earlier_head else [], mark, head=earlier_head)
    cut_system(chat.provider.records[2:], mark)
    assert [code for code, _ in told(chat)] == ["not-visible"]


def test_a_certain_cause_outranks_a_hidden_change():
    chat = Claude().turns(2)
    chat.system += "Be brief.\n" + chat.system[-700:]
    chat.turn(pause=400)
    cut_system(chat.provider.records, LITELLM)
    assert told(chat) == [("expired", "confirmed")]


def with_shortened_result(mark, gone, *, sent):
    """A turn adds about 2,300 bytes, while an earlier result loses `gone`, on the wire or only in the log."""
    chat, whole = Claude().turns(1), prose(9000, "page")
    chat.messages[2]["content"][0]["content"] = whole

    def shorten(request):
        request["messages"][2]["content"][0]["content"] = cut(whole, mark, len(whole) - gone - 300, 300)

    record = chat.turns(2).turn(edit=shorten if sent else None, read=2700)
    shorten(record["request"])
    return chat


@pytest.mark.parametrize("mark", NUMBERED[1:] + BARE)
def test_a_programs_own_cut_is_still_blamed(mark):
    assert told(with_shortened_result(mark, 6000, sent=True)) == [("history-edited", "confirmed")]


@pytest.mark.parametrize(
    ("gone", "sent", "expected"),
    [
        (300, True, ("history-edited", "suspected")),
        (600, True, ("history-edited", "suspected")),
        (1200, True, ("history-edited", "confirmed")),
        (700, False, ("history-edited", "suspected")),
        (1200, False, ("not-visible", "suspected")),
    ],
)
def test_a_cut_too_small_for_the_counts_to_tell_is_only_suspected(gone, sent, expected):
    assert told(with_shortened_result(" [truncated] ", gone, sent=sent)) == [expected]


@pytest.mark.parametrize(("uid", "evidence"), [("a{}", "confirmed"), ("a+{}", "suspected")])
def test_no_logger_can_have_cut_what_replay_recorded_itself(uid, evidence):
    calls = read(with_shortened_result(" [truncated] ", 300, sent=True).save()).calls
    results = DiagnosedLog(replace(call, uid=uid.format(call.line)) for call in calls).results
    assert [cause.evidence for cause in [*results.values()][-1].report.causes] == [evidence]


@pytest.mark.parametrize(("hidden", "code"), [(90_000, "volatile-value"), (900, "not-visible")])
def test_a_number_that_stands_for_more_than_was_counted_is_the_programs(hidden, code):
    chat = Claude()
    system = chat.system
    for more in range(3):
        chat.system = f"{system}[{hidden + more} chars omitted]"
        chat.turn()
    assert [found for found, _ in told(chat)] == [code]


@pytest.mark.parametrize(
    "line",
    [
        "Answer briefly (at most {} words).",
        "Show the file ({} lines).",
        "[{} tests skipped]",
        "({} tokens remaining)",
        "Budget... {} more steps",
    ],
)
def test_a_remark_with_a_number_is_not_always_a_mark(line):
    chat = Claude()
    system = chat.system
    for number in (100, 200):
        chat.system = system + line.format(number)
        chat.turn()
    assert told(chat) in ([("system-changed", "confirmed")], [("volatile-value", "confirmed")])


@pytest.mark.parametrize("first_is_whole", [True, False])
@pytest.mark.parametrize("stand_in", [*STAND_INS, "<base64 image, 7425 bytes>"])
def test_a_stand_in_for_an_attachment_is_not_blamed(stand_in, first_is_whole):
    chat = Gpt()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE}"}}
    chat.messages[0]["content"] = [image, {"type": "text", "text": prose(400, "question")}]
    chat.turns(1).turn(read=0)
    for number, record in list(enumerate(chat.provider.records))[first_is_whole:]:
        record["request"]["messages"][1]["content"][0]["image_url"]["url"] = stand_in.format(number)
    shows_cut = first_is_whole or "{}" in stand_in  # One that never changes is not noticed.
    assert [code for code, _ in told(chat)] == ["not-visible" if shows_cut else "unexplained"]


@pytest.mark.parametrize("junk", ["[", "(1", "1,", ". ", "[truncated]", "(omitted "])
def test_the_search_for_marks_is_linear(junk):
    began = time.process_time()
    cut_between(f"a{junk * 20_000}b", f"c{junk * 20_000}d")
    assert time.process_time() - began < 5


def test_whatif_claims_no_saving_for_a_change_that_the_log_hides():
    chat = edited(5000)
    cut_system(chat.provider.records, NUMBERED[1])
    assert json.loads(run("whatif", chat.save(), "--fix", "--json").stdout)["saved_usd"] == 0
