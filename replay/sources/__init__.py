"""From a finding to the line of source that wrote its text, and to the code that sent it. Start at locating.py.

clues.py takes the text around the change, searching.py finds the files that hold phrases of it, matching.py picks the
line, and history.py finds that line's commit.
"""
