"""The one-line prompt, and help."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from textual.app import App, ComposeResult
from textual.binding import ActiveBinding, Binding, BindingType
from textual.containers import Horizontal
from textual.screen import ModalScreen, Screen
from textual.widgets import Input, Label

from replay.report.lines import Span, paragraph, table
from replay.tui.line_view import LineView


class Prompt(ModalScreen[str | None]):
    """Gives the text on Enter, and None on Esc."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, question: str, text: str = "", changed: Callable[[str], None] | None = None) -> None:
        super().__init__()
        self._question, self._text, self._changed = question, text, changed

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Label(f"{self._question}: ", markup=False)
            yield Input(self._text, compact=True)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._changed:
            self._changed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Help(ModalScreen[None]):
    """What the focused pane shows, and the keys that work in it."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss", "Close")]

    def __init__(self, about: Screen[Any]) -> None:
        super().__init__()
        self._text = about.focused.HELP_TEXT if isinstance(about.focused, LineView) else ""
        keys = described_keys(about.app, about)
        self._keys = table([{"key": Span(key, "warn"), "does": Span(meaning)} for key, meaning, _ in keys])
        self._view = LineView(id="help")

    def compose(self) -> ComposeResult:
        self._view.border_title = "Help · Esc closes"
        yield self._view

    def on_resize(self) -> None:
        lines = [*paragraph([], self._text, min(self.size.width, 80) - 6), [], *self._keys]
        self._view.styles.height = len(lines) + 2
        self._view.show_lines(lines)


def described_keys(app: App[Any], screen: Screen[Any]) -> Iterator[tuple[str, str, ActiveBinding]]:
    """The keys that work now, for help and the palette: the focused pane's own first, and moving last."""
    actions: dict[str, list[ActiveBinding]] = {}
    for active in screen.active_bindings.values():
        if active.enabled and not active.binding.system and active.binding.action != "screen.copy_text":
            actions.setdefault(active.binding.action, []).append(active)

    def rank(action: str) -> tuple[bool, bool, bool]:
        owner = actions[action][0].node
        return action.startswith(("move", "page", "jump", "cycle", "pane")), owner is app, owner is screen

    for action in sorted(actions, key=rank):
        first = actions[action][0]
        keys = " ".join(app.get_key_display(active.binding) for active in actions[action])
        yield keys, first.binding.tooltip or first.binding.description, first
