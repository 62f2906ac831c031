from hookbus.worker.policy import HookSource

__all__ = ["HookSource"]
