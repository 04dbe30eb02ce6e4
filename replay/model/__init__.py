"""The call, its prompt, its usage, and a location in a request. Every other package builds on these."""
