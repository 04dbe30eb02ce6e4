"""Diagnoses a large target in parts, on all cores, and keeps only the reports."""
