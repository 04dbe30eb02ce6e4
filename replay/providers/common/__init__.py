"""What holds for all providers, or is worked out from their declarations."""
