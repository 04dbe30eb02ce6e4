"""The model of a provider's cache. Start at expectation.py: what a call should have read.

That rests on what earlier calls left (entries.py), the provider's rules (rules.py), and what the log has shown of the
server (servers.py). resent.py says how much of a shortfall was paid for twice.
"""
