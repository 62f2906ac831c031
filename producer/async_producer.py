from hookbus.producer.producer import AsyncProducer

__all__ = ["AsyncProducer"]
