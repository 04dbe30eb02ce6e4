"""Spend over time: when the bill changed, what came with that, and what the change is made of. Start at `timeline`."""
