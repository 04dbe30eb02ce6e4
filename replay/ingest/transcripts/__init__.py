"""What the readers of coding agents' transcripts share. A transcript has each call's usage, but never its request."""
