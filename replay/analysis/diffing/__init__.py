"""How two prompts differ, from coarse to fine.

alignment.py pairs their blocks, leaves.py finds the values that differ in a pair, and texts.py says how a text changed.
"""
