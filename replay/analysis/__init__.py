"""From calls to verdicts, causes and findings. No I/O happens here."""
