"""Rewrites that undo what the findings blame, for what-if and resend."""
