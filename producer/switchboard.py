from hookbus.producer.redis import RedisTransport as Switchboard

__all__ = ["Switchboard"]
