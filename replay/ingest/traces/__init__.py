"""What the readers of traces share: from spans of any library to calls."""
