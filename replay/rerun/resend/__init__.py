"""`replay resend`: planning.py works out the requests and their cost, and sending.py sends them."""
