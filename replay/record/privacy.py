"""What this process has asked to keep off the disk. An offline rerun records for it, and must do the same."""

from typing import Any

asked: dict[str, Any] = {}
"""The `mask` and `hashes_only` of the latest `capture()`."""
