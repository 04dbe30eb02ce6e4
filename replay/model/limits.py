"""Sizes past which input is refused. docs/investigate/logs.md lists them."""

MAX_LINE_BYTES = 256 * 2**20
"""One line of a log, or one body, after decompression."""

MAX_DOCUMENT_BYTES = 512 * 2**20
"""A log that is one JSON or YAML document, after decompression."""

MAX_NESTING = 500
"""Levels of JSON that always open. Python's own recursion limit refuses what is much deeper."""

MAX_JUNK_LINES = 100_000
JUNK_LINES_PER_CALL = 100
"""Lines that are blank, damaged or no call to a model: so many in a file, and so many more for each call."""

SHORTEST_LOG_LINE = 20
"""Bytes. A program's own log lines have a time or a level, and count by their size alone: there can be millions."""

MAX_YAML_VALUES = 1_000_000
"""With aliases expanded. PyYAML needs about 500 bytes for each."""
