"""Which earlier call each call is compared with."""
