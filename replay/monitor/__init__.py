"""Alerts and metrics, for `replay check`. Start at alerts.py, which judges a set of diagnosed calls.

For `--follow`, watcher.py reads the log as it grows, conversations.py diagnoses it in bounded memory, and live.py
raises each alert once.
"""
