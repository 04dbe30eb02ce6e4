"""One module for each wire format or vendor, with its hosts, cache rules and prices.

`registry` finds each `Dialect` and `Vendor`. A module that declares one may import `replay.model` and others like it,
but not the helpers that `registry` lists.
"""
