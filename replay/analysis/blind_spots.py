"""What a log can hide. A verdict carries these as notes, so that nobody takes "nothing changed" for more than it is."""

from enum import Enum, auto


class Note(Enum):
    SORTED_BY_LOGGER = auto()
    CUT_BY_LOGGER = auto()
    REPLACED_BY_LOGGER = auto()
    MASKED_OTHERWISE = auto()
    DAMAGED = auto()
    HISTORY_NOT_LOGGED = auto()
    NO_TIMES = auto()
    LOGGED_TWICE = auto()
    READ_TOO_LITTLE = auto()
    PARENT_BY_COUNTS = auto()
    # The two calls were masked under different keys, which hides a change in:
    OTHER_KEY_HIDES_ALL = auto()
    OTHER_KEY_HIDES_VALUES = auto()
    OTHER_KEY_HIDES_CREDENTIAL = auto()
