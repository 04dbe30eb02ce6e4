"""`replay run --replies`."""
