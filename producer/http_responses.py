from hookbus.network.http import ResponseParser as ResponseReader

__all__ = ["ResponseReader"]
