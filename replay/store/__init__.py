"""The capture format."""
