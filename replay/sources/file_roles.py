"""What a file is for, as far as its name and its content tell."""

from typing import Literal

from replay.regex import compiled

Role = Literal["code", "prose", "aside", "log"]
"""Prose may be a prompt file or a note. Tests, docs and changelogs are asides: they quote prompts, and send none."""

# Git tries each pattern on each file, so only those that spare it much reading are here.
NEVER_SEARCHED = ("*.jsonl", "*.log", "*node_modules/*", "*site-packages/*")

_LOG = (
    r"(?i)(^|/)(\.replay|logs?|captures|cassettes|traces|recordings|transcripts)/(?!.*\.(py|[jt]sx?|go|rb|rs|java)$)"
    r"|\.(jsonl|ndjson|har|log(\.\d+)?|out|csv|tsv|ipynb_checkpoints/.*|map|min\.js|patch|diff|orig|bak|snap|svg)$|~$"
)
_ASIDE = (
    r"(?i:(^|/)(tests?|specs?|__(tests|mocks)__|e2e|cypress|testdata|fixtures?|dist|build)/)"
    r"|(?i:(^|/)(docs?|documentation|\.changeset|changelog\.d|(design|adrs?|rfcs?)(?=/.*\.md$))/)"
    r"|(^|/)(test_[^/]*|(conftest|tests)\.py|[^/]*([._](test|spec|cy)|Tests?)\.\w+)$"
    r"|(?i:(^|/)(readme|changelog|changes|history|news|contributing|release[-_]?notes)(\.(md|rst|txt|adoc))?$)"
)
_PROSE = r"(?i)\.(md|mdx|rst|txt|adoc|html?)$"
_DATA = r"(?i)\.(json|ya?ml|md|txt|html?)$"
# Token counts, a span's id, a cassette, a saved request, or one of our own reports.
_LOGGED = (
    r"""(input|prompt)_tokens\\?["']?:|"(span_?[iI]d|promptTokenCount)"|^(http_)?interactions:"""
    r"""|\A(?=[\s\S]*?"model"\s*:)(?=[\s\S]*?"(messages|input|contents)"\s*:)|\b(miss|also)\[[a-z-]+\\?\]"""
)


def role_of(file: str, text: str = "") -> Role:
    if compiled(_LOG).search(file) or (compiled(_DATA).search(file) and compiled(f"(?m){_LOGGED}").search(text)):
        return "log"
    if compiled(_ASIDE).search(file):
        return "aside"
    return "prose" if compiled(_PROSE).search(file) else "code"
