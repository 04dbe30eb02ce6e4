"""The one exception that users are meant to see."""


class ReplayError(Exception):
    """Unusable input or a refused action. The message says what failed, where, and what to try."""


class NewerFormatError(ReplayError):
    """A capture or a bundle that a later release wrote."""
