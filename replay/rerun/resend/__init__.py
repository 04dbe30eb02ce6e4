"""`replay resend`."""
