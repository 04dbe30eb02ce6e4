"""What `replay run` says when its program has ended."""

from replay.analysis.results import Diagnosis
from replay.analysis.wording import brief, counted
from replay.report import figures

NOTHING_RECORDED = """\
replay: no calls to a model were recorded. It may be that the program
  - made none, used WebSockets, or left them out with capture(sample=...);
  - could not write to the capture folder, in which case a warning stands above;
  - is not Python, and has a base URL of its own: put `replay proxy --to URL` there;
  - is Python, and uses requests or urllib, which the hook does not see;
  - handed its work to a server or a container that it did not start."""

NOTHING_ANSWERED = """\
replay: no call reached the recorded replies. It may be that the program made none,
  or handed its work to a server or a container that it did not start."""


def verdict_line(diagnosis: Diagnosis) -> str:
    return f"replay: recorded {diagnosis.totals.scope}: {_misses(diagnosis)}."


def comparison_line(before: Diagnosis, after: Diagnosis, recorded: int) -> str:
    if not before.calls:
        return verdict_line(after)
    waits = " Idle time is not replayed." if any(each.code == "expired" for each in before.findings) else ""
    return (
        f"replay: before, {_misses(before)}; after, {_misses(after)}. "
        f"Used {before.totals.calls:,} of {counted(recorded, 'recorded reply', 'recorded replies')}.{waits}"
    )


def _misses(diagnosis: Diagnosis) -> str:
    totals = diagnosis.totals
    if totals.errors == totals.calls:
        return f"no successful call ({brief(diagnosis.calls[-1].error or '', 100)})"
    failed = f", {counted(totals.errors, 'call')} failed" if totals.errors else ""
    predicted = " predicted" if all(call.evidence == "predicted" for call in diagnosis.calls if not call.error) else ""
    if not totals.misses:
        return f"no cache misses{predicted}{failed}"
    lost = figures.usd(totals.lost_usd) if totals.lost_usd else counted(totals.lost_tokens, "token")
    cause = next((f", {each.code}" for each in diagnosis.findings if each.role == "counted"), "")
    return f"{counted(totals.misses, 'cache miss', 'cache misses')}{predicted} ({lost} lost{cause}){failed}"
