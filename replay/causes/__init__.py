"""Each cause of a miss, declared once: its code, its detector, its words and its page for `replay explain`."""
