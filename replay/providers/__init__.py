"""One module for each wire format or vendor, with its hosts and cache rules. converse.py has one of each.

registry.py imports them all, to find each `Dialect` and `Vendor`. So none of them may import the registry, or a module
of `common/` that does.
"""
