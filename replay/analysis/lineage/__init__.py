"""Which earlier call each call is compared with: its parent. Start at finder.py."""
