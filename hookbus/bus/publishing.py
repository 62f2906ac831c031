from hookbus.bus.message import ACCEPTED, LATE, PUBLISH, message_arguments, refusal_for

__all__ = ["ACCEPTED", "LATE", "PUBLISH", "message_arguments", "refusal_for"]
