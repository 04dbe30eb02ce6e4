"""The records that every other package builds on. Start at `Call` in call.py.

A call's request is a `Body` (body.py). Its `Dialect` (dialect.py) reads that as a `Prompt` (prompt.py), which is a list
of blocks (blocks.py). dialect.py, vendor.py and rules.py say what a module of `replay.providers` declares.
"""
