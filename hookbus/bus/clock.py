from hookbus.bus.connection import ServerClock

__all__ = ["ServerClock"]
