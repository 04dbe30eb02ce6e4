"""How two prompts, blocks or texts differ."""
