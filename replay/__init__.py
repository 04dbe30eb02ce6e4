"""Find the prefix change that cost you the prompt cache.

import replay

replay.capture()
with replay.session("checkout", agent="planner"):
    client.messages.create(...)

for finding in replay.why("checkout").findings:
    print(finding.summary)
"""

from importlib import import_module

TYPE_CHECKING = False  # Spares the import of `typing`.
if TYPE_CHECKING:
    from replay.diagnosis.results import CallReport, Cause, Diagnosis, Finding
    from replay.errors import ReplayError
    from replay.overview import why
    from replay.record.adapters.langchain import watch_cache, watch_limiter
    from replay.record.hook import Capture, capture
    from replay.record.naming import session
    from replay.record.on_change import PrefixChange

__all__ = [
    "CallReport",
    "Capture",
    "Cause",
    "Diagnosis",
    "Finding",
    "PrefixChange",
    "ReplayError",
    "capture",
    "session",
    "watch_cache",
    "watch_limiter",
    "why",
]

# Loaded on first use, so that a program which only records never imports the analysis.
_HOMES = {
    "CallReport": "replay.diagnosis.results",
    "Capture": "replay.record.hook",
    "Cause": "replay.diagnosis.results",
    "Diagnosis": "replay.diagnosis.results",
    "Finding": "replay.diagnosis.results",
    "PrefixChange": "replay.record.on_change",
    "ReplayError": "replay.errors",
    "capture": "replay.record.hook",
    "session": "replay.record.naming",
    "watch_cache": "replay.record.adapters.langchain",
    "watch_limiter": "replay.record.adapters.langchain",
    "why": "replay.overview",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'replay' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
