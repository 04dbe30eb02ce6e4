"""The one exception that users are meant to see."""


class ReplayError(Exception):
    """Unusable input or a refused action. The message says what failed, where, and what to try.

    Each argument is one line. A line break inside one belongs to a name, and is shown as a symbol.
    """

    def __str__(self) -> str:
        return "\n".join(self.args)


class NewerFormatError(ReplayError):
    """A capture or a bundle that a later release wrote."""
