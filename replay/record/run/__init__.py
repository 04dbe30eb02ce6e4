"""`replay run`. Start at recording.py.

It gives the command a `Plan` (plan.py) in its environment. Each Python process then starts the hook, by way of
`bootstrap/` and python_startup.py. Other programs find a proxy in their base URL variables (routes.py).
"""
