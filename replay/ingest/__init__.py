"""From a TARGET to calls in order: files, one reader for each log format, following and import."""
