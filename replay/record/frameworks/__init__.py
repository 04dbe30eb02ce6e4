"""The session and the agent as agent frameworks and OpenTelemetry know them. Start at runs.py.

Offline reruns load this in any Python, so it imports only the standard library, and never a framework.
"""
