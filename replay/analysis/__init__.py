"""Judges calls: finds each one's parent, what the cache should have held, and which cause lost it.

It reads no file, knows no provider and words nothing. Start at `Engine.add` in engine.py. That parses a call
(parsing.py), finds its parent (`lineage/`) and gives it a verdict (verdicts.py). stages.py has the record of each step.
"""
