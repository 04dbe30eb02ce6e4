"""Alerts and metrics, for `check`."""
