"""One module for each log format. A subclass of `LineReader` or `DocumentReader` with a `title` is found here."""
