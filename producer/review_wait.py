from hookbus.producer.producer import wait_for_review

__all__ = ["wait_for_review"]
