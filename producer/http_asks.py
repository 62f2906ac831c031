from hookbus.producer.gateway import EXCHANGE_PATH, HEARTBEAT

__all__ = ["EXCHANGE_PATH", "HEARTBEAT"]
