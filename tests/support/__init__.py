"""Builders, servers and runners that tests share."""
