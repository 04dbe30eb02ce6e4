"""The footer: as many of the keys that work now as fit, and always help and quit."""

from collections.abc import Container

from replay.report.lines import Line, Span, line_width
from replay.tui.line_view import LineView


class KeyBar(LineView, can_focus=False):
    """Textual's own footer builds a widget for each key, which takes longer than all the rest of a key press."""

    def __init__(self) -> None:
        super().__init__(id="keys")
        self.left_out: Container[str] = ()
        """Actions that work, but are of little use here."""

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.update())

    def on_resize(self) -> None:
        self.update()

    def update(self) -> None:
        keys: dict[str, tuple[object, Line]] = {}
        for node, binding, _, _ in self.screen.active_bindings.values():
            if binding.show and binding.action not in self.left_out:
                key = Span(f" {self.app.get_key_display(binding)}", "warn")
                keys.setdefault(binding.action, (node, [key, Span(f" {binding.description} ")]))
        last = [span for node, spans in keys.values() if node is self.app for span in spans]
        line: Line = []
        for owner in (self.screen, self.screen.focused):
            for spans in (spans for node, spans in keys.values() if node is owner):
                line += spans if line_width([*line, *spans, *last]) <= self.content_size.width else []
        if self.lines != [line + last]:
            self.show_lines([line + last])
