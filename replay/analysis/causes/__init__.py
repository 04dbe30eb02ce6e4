"""The rules that name a cause, by where they look."""
