"""The one exception that users are meant to see."""


class ReplayError(Exception):
    """Unusable input or a refused action. The message says what failed, where, and what to try."""
