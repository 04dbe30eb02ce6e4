"""One module for each wire format or vendor, with its hosts, cache rules and prices."""
