"""What operators do to a bus. Each operation runs alike over Redis and through a gateway.

operation.py says how to declare one, and client.py runs them. The gateway serves all that it finds here.
"""
