"""Judged calls as the results that users get: reports, findings, totals and comparisons."""
