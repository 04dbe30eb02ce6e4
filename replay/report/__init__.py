"""Results as styled lines, for the terminal and the TUI."""
