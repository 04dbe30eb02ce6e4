"""`replay run`."""
