"""What keeps the core easy to extend: frozen stages, causes that are declared once, and what a log can see."""

import ast
import copy
import re
from collections import Counter
from itertools import product

import pytest
from msgspec.structs import replace

from replay.analysis.diffing.sequences import common_ends
from replay.causes.catalog import KINDS
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.ingest.targets import read
from replay.model.body import Body
from replay.model.call import Visible
from replay.providers.registry import DIALECTS
from tests.support.commands import PROJECT
from tests.support.conversations import Claude

SOURCE = PROJECT / "replay"
VENDORS = r"(?i)anthropic|claude|openai|gpt|gemini|google|vertex|bedrock|converse|nova|llama|vllm|langchain|litellm"


def strings_in(paths):
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in paths)
    return [each.value for tree in trees for each in ast.walk(tree) if isinstance(each, ast.Constant)]


def diagnosed(chat, change=lambda call: call):
    return list(DiagnosedLog(map(change, read(chat.save()).calls)).results.values())


def codes(result):
    return [cause.code for cause in result.report.causes]


def test_the_analysis_names_no_vendor_and_no_wire_field():
    files = list((SOURCE / "analysis").rglob("*.py"))
    assert [path.name for path in files if re.search(VENDORS, path.read_text(encoding="utf-8"))] == []
    fields = {each.name for dialect in DIALECTS for each in (dialect.marker, *dialect.settings) if each}
    assert (fields - {"thinking"}).isdisjoint(strings_in(files))  # "thinking" is also our own kind of block.


def test_each_code_is_written_once():
    counts = Counter(strings_in(SOURCE.rglob("*.py")))
    also_other_things = {"compaction", "key-order"}  # A kind of block, and a kind of difference.
    assert {code: counts[code] for code in KINDS.keys() - also_other_things if counts[code] != 1} == {}


def test_no_stage_can_be_changed():
    chat = Claude().turns(1)
    chat.system += " Be brief."
    result = diagnosed(chat.turns(1))[-1]
    judged, [cause] = result.judged, result.causes
    values = (result, result.report, judged, judged.call, judged.link, judged.judgement, cause, cause.facts)
    for value in values:
        with pytest.raises(AttributeError, match="immutable"):
            setattr(value, value.__struct_fields__[0], None)
    assert (cause.location.path, cause.position.block) == (("system", 0, "text"), len(chat.tools))


def test_later_calls_leave_earlier_results_as_they_were():
    chat, log, seen = Claude().turns(2), DiagnosedLog(), []
    chat.tools.pop()
    for call in read(chat.turns(2).save()).calls:
        log.add([call])
        seen.append(copy.deepcopy(list(log.reports.values())[-1]))
    assert seen == list(log.reports.values()) == [result.report for result in diagnosed(chat)]


def without_a_tool():
    chat = Claude().turns(2)
    chat.tools.pop()
    return chat.turns(1)


def after_a_pause():
    chat = Claude().turns(2)
    chat.turn(pause=900)
    return chat


def without_markers():
    chat = Claude()
    chat.marker = None
    return chat.turns(3)


@pytest.mark.parametrize(
    ("chat", "part", "code"),
    [
        (without_a_tool, Visible.TOOLS, "tools-changed"),
        (after_a_pause, Visible.TIMES, "expired"),
        (without_markers, Visible.MARKERS, "no-breakpoint"),
    ],
)
def test_a_cause_is_not_guessed_from_a_part_that_the_log_lacks(chat, part, code):
    whole = diagnosed(chat())[-1]
    partial = diagnosed(chat(), lambda call: replace(call, visible=Visible.ALL & ~part))[-1]
    assert (codes(whole), codes(partial)) == ([code], ["unexplained" if part is Visible.TIMES else "not-visible"])
    assert partial.report.lost_tokens == whole.report.lost_tokens > 0


def test_a_call_whose_request_is_absent_keeps_its_usage_and_gets_no_cause_from_the_request():
    results = diagnosed(without_a_tool(), lambda call: replace(call, request=Body(b"{}"), visible=Visible.TIMES))
    assert [each.report.read_tokens for each in results] == [
        each.report.read_tokens for each in diagnosed(without_a_tool())
    ]
    assert {code for result in results for code in codes(result)} <= {"not-visible"}


def test_the_common_ends_of_two_texts_never_overlap():
    def equal_start(first, second):
        return max(length for length in range(len(first) + 1) if second.startswith(first[:length]))

    texts = ["".join(letters) for length in range(7) for letters in product("ab", repeat=length)]
    for first, second in product(texts, repeat=2):
        start = equal_start(first, second)
        assert common_ends(first, second) == (start, equal_start(first[start:][::-1], second[start:][::-1]))
