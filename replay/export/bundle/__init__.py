"""The bundle: a diagnosis that travels as JSON Lines. docs/export.md describes the format."""
