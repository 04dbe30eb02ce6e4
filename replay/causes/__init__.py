"""Each cause of a miss, declared once: its code, its detector, its words and its page for `replay explain`.

model_changed.py is a short example. catalog.py finds them all, and `replay.analysis.detection` says when each detector
runs. A module whose name starts with an underscore declares no cause, and holds what several share.
"""
