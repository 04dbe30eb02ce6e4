"""Judges calls: finds each one's parent, what the cache should have held, and which cause lost it.

It reads no file, knows no provider and words nothing. Start at `Engine.add`.
"""
