from hookbus.worker.policy import PolicySnapshot as Rules

__all__ = ["Rules"]
