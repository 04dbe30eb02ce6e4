"""What no single provider owns.

The formats use charges.py and claude_usage.py. headers.py, rules.py, scopes.py and streams.py are built from what all
providers declare. prices.py gives each model's rates.
"""
