"""Recording: the hook, its adapters, and the proxy."""
