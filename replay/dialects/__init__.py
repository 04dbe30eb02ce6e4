"""Wire formats and the providers' cache rules."""
