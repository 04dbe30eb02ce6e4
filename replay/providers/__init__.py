"""One module for each wire format or vendor, with its hosts and cache rules.

`registry` finds each `Dialect` and `Vendor`. A module that declares one may import `replay.model` and others like it,
but nothing in `common/`, most of which is built from those declarations.
"""
