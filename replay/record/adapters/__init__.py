"""One adapter for each HTTP library or framework."""
