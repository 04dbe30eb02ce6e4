"""What the readers of traces share: from spans of any library to calls. Start at gathering.py.

sightings.py reads what one span shows of a call, twins.py groups the spans of one call, and tree.py finds the session
and the agent in the spans around it.
"""
