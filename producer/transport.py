from hookbus.errors import ExpiredError, RefusedError

__all__ = ["ExpiredError", "RefusedError"]
