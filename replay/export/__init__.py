"""Bug reports: Markdown, HTML and bundles."""
