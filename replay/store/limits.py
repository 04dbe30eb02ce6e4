"""Sizes past which input is refused. docs/formats.md lists them."""

MAX_LINE_BYTES = 256 * 2**20
"""One line of a log, or one body, after decompression."""

MAX_DOCUMENT_BYTES = 2**30
"""A log that is one JSON or YAML document, after decompression."""

MAX_NESTING = 500
"""Levels of JSON that always open. Python's own recursion limit refuses what is much deeper."""
