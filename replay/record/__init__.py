"""Records calls. Start at recorder.py, to which every way of recording leads.

In a Python program, hook.py installs the `adapters/` of its HTTP libraries. Any other program can call through
`proxy/`. `run/` sets up both for a command. naming.py and `frameworks/` give each call its session and its agent.
"""
