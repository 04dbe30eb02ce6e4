"""The model of a provider's cache: its rules, what each call leaves in it, and what the next should read."""
