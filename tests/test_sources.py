"""Which line of source is named for a change, and when none is."""

import pytest

import replay
from tests.support.conversations import Claude
from tests.support.repositories import with_clock, with_endings, write

CLOCK = 'SYSTEM = f"The time is {now:%H:%M:%S}."\n'
RULE = "Never promise a refund before the parcel is back."


def found(chat, files):
    write(files, "app")
    written = replay.why(chat.save(), repo="app").findings[0].written_at
    return written and f"{written.file}:{written.line}"


@pytest.mark.parametrize(
    ("name", "source", "line"),
    [
        ("a.py", "import time\n" + CLOCK, 2),
        ("a.py", "x = f'The time is {datetime.now().strftime(\"%H:%M:%S\")}.'", 1),
        ("a.py", 'x = "The time is {}.".format(now)', 1),
        ("a.py", 'x = BASE + "\\nThe time is %s." % now', 1),
        ("a.py", 'x = now.strftime("The time is %H:%M:%S.")', 1),
        ("a.py", 'x = "The time is " + str(now) + "."', 1),
        ("a.py", 'x = (\n    "The time "\n    f"is {now}."\n)', 3),
        ("a.py", 'x = (\n    "The time is "\n    + now\n    + "."\n)', 3),
        ("a.py", 'x = f"""\\\n    {rules}\n    The time is {now}.\n"""', 3),
        ("a.py", 'm = {"role": "system", "content": f"The time is {now}."}', 1),
        ("a.py", '\ufeffimport time\r\n\r\nx = f"The time is {now}."\r\n', 3),
        ("a.ts", "const m = {role: 'system', content: `${rules}\\nThe time is ${new Date().toISOString()}.`};", 1),
        ("a.go", 'p := fmt.Sprintf("%s\\nThe time is %v.", rules, now)', 1),
        ("a.rb", "p = <<~TEXT\n  The time is #{Time.now}.\nTEXT", 2),
        ("a.php", "<?php\n$p = 'The time is ' . date('H:i:s') . '.';", 2),
        ("a.kt", 'val p = "The time is $now."', 1),
        ("a.cs", 'var p = $"The time is {DateTime.Now:T}.";', 1),
        ("a.swift", 'let p = "The time is \\(now)."', 1),
        ("a.sh", 'PROMPT="The time is $(date +%T)."', 1),
        ("system.j2", "{% if rude %}Never say please to anybody at all.{% endif %}\nThe time is {{ now }}.", 2),
        ("prompts/system.md", "{{> rules}}\n\nThe time is {{now}}.\n", 3),
        ("system.txt", "The time is __NOW__.", 1),
        ("prompts.yaml", "name: support\nsystem: The time is {now}.\n", 2),
        ("prompts.json", '{\n "system": "{rules}\\nThe time is {now}."\n}', 2),
    ],
)
def test_a_template_is_found_in_any_language(name, source, line):
    assert found(with_clock(), {name: source}) == f"{name}:{line}"


@pytest.mark.parametrize(
    ("sent", "source"),
    [
        ("Today is Monday 2 November 2026 at {}", 'f"Today is {now:%A %d %B %Y at %X}"'),
        ("It's \"{}\" now, don't say so.", "'It\\'s \"%s\" now, don\\'t say so.'"),
        ("<current_time>{}</current_time>", 'f"<current_time>{now}</current_time>"'),
        ("# Context\n- Local time: {}", 'f"""\n# Context\n- Local time: {now}"""'),
        ("现在的时间是{}。", 'f"现在的时间是{now}。"'),
        ("{} is the time in the warehouse.", 'f"{now} is the time in the warehouse."'),
        ('<context>\n"ann": 1,\n"at": "{}"\n</context>', 'f"<context>\\n{json.dumps(state)}\\n</context>"'),
        ("Current time:\n{}", 'f"Current time:\\n{now}"'),
        ("User Ann Lee asks at {} from Oslo.", 'f"User {name} asks at {now} from {city}."'),
    ],
)
def test_a_template_is_found_whatever_surrounds_its_value(sent, source):
    assert found(with_clock(sent), {"a.py": f"x = {source}"}) == f"a.py:{source.count(chr(10)) + 1}"


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": CLOCK},
        {"CHANGELOG.md": CLOCK},
        {"docs/prompts.md": CLOCK},
        {"tests/test_prompts.py": CLOCK},
        {"prompt.test.ts": CLOCK},
        {"calls.jsonl": CLOCK},
        {"debug.txt": "The time is 10:35:14.\nThe time is 10:35:21.\n"},
        {"request.json": '{"model": "m", "messages": [], "system": "The time is {now}."}'},
        {"report.md": f"miss[volatile-value]\n{CLOCK}"},
        {"node_modules/lib/a.js": CLOCK},
        {"app/tests.py": CLOCK},
        {"notes.md": "We talked about what the agent should know.\n\n```\nThe time is {now}.\n```\n"},
        {"b.py": f"# {CLOCK}"},
        {"b.py": f'x = load("#1")  # {CLOCK}'},
        {"b.py": 'logger.info(\n    "The time is %s.",\n    now,\n)'},
        {"b.py": 'x = f"You write invoices.\\nThe time is {now}."'},
        {"b.py": 'log.info(f"The time is {now}.")'},
        {"b.py": 'print(f"The time is {now}.")'},
        {"b.py": 'x = f"Sorry. The time is {now}."'},
        {"b.py": 'x = f"The time is {now}, so we are closed."'},
        {"b.py": 'x = f"""You are the agent for invoices and bills.\nThe time is {now}."""'},
        {"b.py": 'x = "The time is 10:35:21."'},
    ],
    ids=str,
)
def test_what_sends_nothing_or_something_else_is_never_named(files):
    assert found(with_clock(), files) is None
    assert found(with_clock(), {"a.py": CLOCK}) == "a.py:1"


def test_of_two_lines_that_fit_alike_neither_is_named():
    assert found(with_clock(), {"a.py": CLOCK, "b.py": CLOCK}) is None


def test_the_line_that_has_more_of_the_prompt_wins():
    files = {"a.py": CLOCK, "b.py": 'x = f"""Be kind to everybody.\nThe time is {now}."""', "notes.md": CLOCK}
    assert found(with_clock("Be kind to everybody.\nThe time is {}."), files) == "b.py:2"


def test_the_inner_of_two_templates_is_named():
    files = {"a.py": CLOCK, "b.py": 'x = f"Here is the context.\\n{context}\\nThat was the context."'}
    assert found(with_clock("Here is the context.\nThe time is {}.\nThat was the context."), files) == "a.py:1"


def test_a_template_that_ends_before_the_change_is_not_named():
    assert found(with_clock("You talk to Ann. It is {}."), {"a.py": 'x = f"You talk to {name}."'}) is None


@pytest.mark.parametrize(("more", "expected"), [("", None), (f'y = "{RULE}"', "a.py:1")])
def test_one_word_is_enough_only_in_a_file_that_has_more_of_the_prompt(more, expected):
    assert found(with_clock(f"{RULE}\nTime: {{}}"), {"a.py": f'x = f"Time: {{now}}"\n{more}'}) == expected


def test_a_new_line_of_a_rules_file_is_found():
    files = {"AGENTS.md": f"# Rules\n\n- Be brief.\n- {RULE}\n", "a.py": 'x = f"Follow these rules:\\n{rules}"'}
    before = "Follow these rules:\n# Rules\n\n- Be brief.\n"
    assert found(with_endings(before, f"{before}- {RULE}\n"), files) == "AGENTS.md:4"


@pytest.mark.parametrize("endings", [("", RULE), (RULE, "")])
def test_a_text_that_comes_or_goes_is_found_over_two_lines(endings):
    source = 'if strict:\n    x += ("Never promise a refund "\n        "before the parcel is back.")'
    assert found(with_endings(*endings), {"a.py": source}) == "a.py:2"


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ('x = f"What you remember:\\n{notes}"', 1),
        ('x = "What you remember:\\n" + "\\n".join(f"- {each}" for each in notes)', 1),
        ("What you remember:\n{% for each in notes %}\n- {{ each }}\n{% endfor %}", 3),
    ],
)
def test_a_growing_list_is_traced_to_its_template(source, line):
    known = "What you remember:\n- Ann lives in Oslo.\n- She has two cats.\n"
    chat = with_endings(known, known + "- Her parcel is late.\n")
    assert found(chat, {"prompt": source}) == f"prompt:{line}"


def test_a_tool_description_is_found():
    chat = Claude()
    for count in (1204, 1310, 1377):
        chat.tools[0]["description"] = f"Searches all {count} open orders."
        chat.turn()
    assert found(chat, {"a.py": 'd = f"Searches all {len(orders)} open orders."'}) == "a.py:1"


def rewritten(change):
    chat = Claude().turns(3)
    result = chat.messages[2]["content"][0]
    result["content"] = change(result["content"])
    return chat.turns(1)


@pytest.mark.parametrize(
    ("change", "source"),
    [
        (lambda text: "[cleared]", 'PLACEHOLDER = "[cleared]"'),
        (lambda text: text[:200] + "... [truncated]", 'x = text[:200] + "... [truncated]"'),
        (lambda text: text[:200] + " (1800 more characters)", 'x = f"{text[:200]} ({rest} more characters)"'),
        (lambda text: "[output of search removed]", 'x = f"[output of {name} removed]"'),
    ],
)
def test_a_placeholder_in_the_history_is_found(change, source):
    assert found(rewritten(change), {"a.py": source, "b.py": 'state = "cleared"\ncleared = True'}) == "a.py:1"


def test_a_file_that_a_tool_read_is_not_named():
    source = f'"""{RULE}"""\nlimit_of_the_refund_in_euros = 50\n'
    assert found(rewritten(lambda text: source), {"a.py": source}) is None
    assert found(rewritten(lambda text: RULE), {"a.py": "", "policy.md": RULE}) is None


def test_a_cause_without_text_has_no_source():
    chat = Claude().turns(2)
    chat.tools.reverse()
    assert found(chat.turns(1), {"a.py": f'd = """{chat.tools[0]["description"]}"""'}) is None
