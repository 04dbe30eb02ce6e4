"""The recording proxy. Start at forwarding.py, which serving.py runs for each request."""
