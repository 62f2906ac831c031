"""What operators do to a bus. Each operation runs alike over Redis and through a gateway.

operation.py says how to declare one, and client.py runs them. List each in gateway/routes/operations.py.
"""
