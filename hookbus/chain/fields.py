from hookbus.chain.matchers import look_up

__all__ = ["look_up"]
