"""The call record, the capture format, redaction, and readers for other logs."""
