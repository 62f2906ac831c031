from hookbus.producer.producer import LONGEST_WAIT

__all__ = ["LONGEST_WAIT"]
