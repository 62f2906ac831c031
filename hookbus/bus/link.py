from hookbus.bus.connection import READ_TIMEOUT as PATIENCE
from hookbus.bus.connection import REPLICAS_MS, as_dict, entries_of, pack_commands
from hookbus.bus.connection import Connection as Link

__all__ = ["PATIENCE", "REPLICAS_MS", "Link", "as_dict", "entries_of", "pack_commands"]
