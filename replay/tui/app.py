"""The application: its look, help and the command palette."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from replay.errors import ReplayError
from replay.tui.browser import Browser
from replay.tui.dialogs import Help, described_keys
from replay.tui.line_view import LINE_CLASSES
from replay.tui.source import Source


class ReplayApp(App[ReplayError | None]):
    TITLE = "replay"
    CSS_PATH = "replay.tcss"
    COMPONENT_CLASSES: ClassVar[set[str]] = LINE_CLASSES
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", "Quit", show=False, priority=True),
        Binding("t", "toggle_dark", "Light or dark", show=False),
    ]

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.browser = Browser(source)
        # Some terminals say "0;15" for black on white.
        self.theme = "textual-light" if os.environ.get("COLORFGBG", "").endswith((";7", ";15")) else "textual-dark"

    def get_default_screen(self) -> Screen[None]:
        return self.browser

    def action_help(self) -> None:
        self.push_screen(Help(self.screen))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for keys, meaning, active in described_keys(self, screen):
            if not active.binding.action.startswith(("move", "page", "command_palette")):
                run = partial(self.run_action, active.binding.action, active.node)
                yield SystemCommand(meaning, f"Key: {keys}", run)


def browse(source: Source) -> list[str]:
    """Gives the warnings about the target. Raises ReplayError, once the terminal is restored, if it cannot be read."""
    app = ReplayApp(source)
    if error := app.run():
        raise error
    if app.return_code:
        raise SystemExit(2)
    return app.browser.snapshot.warnings
