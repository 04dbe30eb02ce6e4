"""The bundle: a diagnosis that travels as JSON Lines. docs/reference/formats.md describes the format."""
