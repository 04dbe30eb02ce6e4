"""Keeping secrets, personal data or all text off the disk."""
