"""Playing calls again: what-if, resend, recorded replies, and the demo."""
