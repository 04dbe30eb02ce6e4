"""Asks for a file name, and writes a bug report there."""

from pathlib import Path
from typing import Any

from textual.app import App
from textual.notifications import SeverityLevel

from replay.diagnosis.results import CallReport
from replay.errors import ReplayError
from replay.report.lines import visible
from replay.tui.dialogs import Prompt
from replay.tui.source import Source

_LONGEST_EXPORT_S = 3600


def ask_and_export(app: App[Any], source: Source, calls: list[CallReport]) -> None:
    def write(path: str) -> None:
        from replay.export.files import export

        try:
            with source.lock:
                account = export(source.diagnosed, calls, Path(path).expanduser(), repository=source.repository)
        except (ReplayError, OSError, RuntimeError) as error:
            app.call_from_thread(tell, "Not exported", str(error), "error")
        else:
            app.call_from_thread(tell, "Exported", account, "information")

    def tell(title: str, text: str, severity: SeverityLevel) -> None:
        app.clear_notifications()
        app.notify(visible(text), title=title, severity=severity, markup=False)

    def answered(path: str | None) -> None:
        if path:
            app.notify("Exporting…", timeout=_LONGEST_EXPORT_S)
            app.run_worker(lambda: write(path), thread=True)

    # The file's name travels with the report, and a session's name may be an address or a customer's id.
    suggested = f"replay-{next((cause.code for call in calls if (cause := call.main_cause)), 'report')}.md"
    app.push_screen(Prompt("Export to (.md, .html, .jsonl)", suggested), answered)
