"""What `replay run` says when its program has ended."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from replay.causes.catalog import kind_of
from replay.diagnosis.results import CallReport, Diagnosis
from replay.report import figures
from replay.report.headline import losing_calls, no_figures, saving
from replay.wording import brief, counted

if TYPE_CHECKING:
    from replay.monitor.alerts import Alert

_ALERTS_SHOWN = 5

NOTHING_RECORDED = """\
replay: no calls to a model were recorded. It may be that the program
  - made none, used WebSockets, or left them out with capture(sample=...);
  - could not write to the capture folder, in which case a warning stands above;
  - is not Python, and has a base URL of its own: put `replay proxy --to URL` there;
  - handed its work to a server or a container that it did not start."""

NOTHING_ANSWERED = """\
replay: no call reached the recorded replies. It may be that the program made none,
  or handed its work to a server or a container that it did not start."""


def opening_line(replaced: Sequence[str]) -> str:
    names = f" ({', '.join(replaced)})" if replaced else ""
    return (
        f"replay: model calls are answered from the recording, and providers' keys are replaced by dummies{names}. "
        "The program's tools do run, for real."
    )


def placeholder_warning(by_call: Mapping[str, object]) -> str:
    (call, placeholder), *others = by_call.items()
    more = f", and placeholders in {counted(len(others), 'more reply', 'more replies')}" if others else ""
    return f"the program got {placeholder} in the reply of {call}{more}. Check any file that it wrote from a reply."


def verdict_line(diagnosis: Diagnosis) -> str:
    told = filter(None, (_misses(diagnosis), saving(diagnosis.totals), no_figures(diagnosis.totals)))
    return f"replay: recorded {diagnosis.totals.scope}: {'; '.join(told)}."


def comparison_line(before: Diagnosis, after: Diagnosis, used: Sequence[CallReport], recorded: int) -> str:
    """Compares a rerun with its recording. `before` covers the `used` calls, but those with a `cause_beyond_reruns`."""
    if not used:
        return verdict_line(after)
    line = (
        f"replay: before, {_misses(before) if before.calls else 'no cache misses'}; after, {_misses(after)}. "
        f"Used {len(used):,} of {counted(recorded, 'recorded reply', 'recorded replies')}."
    )
    if codes := [code for call in used if (code := cause_beyond_reruns(call))]:
        left_out = counted(len(codes), "recorded miss", "recorded misses")
        line += f" Not tested: {left_out} that only a live run can show ({', '.join(dict.fromkeys(codes))})."
    return line


def gap_in_rerun(calls: Sequence[CallReport], used: Sequence[CallReport], recorded: int) -> str:
    """Why a rerun with no alert still proves nothing, as when the program swallowed an error. Else empty."""
    failed, failed_before = (sum(call.verdict == "error" for call in each) for each in (calls, used))
    if failed == len(calls):
        return "no call succeeded"
    if failed > failed_before:
        return f"{counted(failed - failed_before, 'call')} failed or had no recorded reply"
    if len(used) < recorded:
        return f"the program used only {len(used):,} of {counted(recorded, 'recorded reply', 'recorded replies')}"
    return ""


def alert_summary(alerts: Sequence["Alert"]) -> list[str]:
    """It quotes no prompt, since it ends up in CI logs."""
    lines = [f"  {each.level}[{each.kind}]: {each.summary} ({each.finding.code})" for each in alerts[:_ALERTS_SHOWN]]
    more = [f"  and {len(alerts) - len(lines):,} more"] if len(alerts) > len(lines) else []
    return [f"replay: {counted(len(alerts), 'alert')}:", *lines, *more] if alerts else ["replay: no alerts."]


def cause_beyond_reruns(call: CallReport) -> str:
    """The code of a miss that no offline rerun can repeat, since timing or the provider caused it. Else empty."""
    causes = (cause for cause in call.causes if cause.role == "counted" and call.missed)
    beyond = (each for each in causes if kind_of(each.code).is_timed or each.category in ("provider", "unknown"))
    return next((cause.code for cause in beyond), "")


def _misses(diagnosis: Diagnosis) -> str:
    totals = diagnosis.totals
    if totals.errors == totals.calls:
        return f"no successful call ({brief(diagnosis.calls[-1].error or '', 100)})"
    failed = f", {counted(totals.errors, 'call')} failed" if totals.errors else ""
    predicted = " predicted" if all(call.evidence == "predicted" for call in diagnosis.calls if not call.error) else ""
    if not totals.misses and not totals.uncached:
        return f"no cache misses{predicted}{failed}"
    lost = figures.amount(totals.lost_usd, totals.lost_tokens)
    cause = next((f", {each.code}" for each in diagnosis.findings if each.role == "counted"), "")
    return f"{losing_calls(totals)}{predicted} ({lost} lost{cause}){failed}"
