"""Keeps secrets, personal data or all text off the disk. Start at `Masker` in masker.py.

A masker replaces what its patterns (pattern.py) find. secrets.py lists those of every capture, personal.py those that
`mask` adds, and exported.py those of an export. hiding.py stores all text as hashes.
"""
