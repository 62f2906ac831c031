from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_until

__all__ = ["RedisServer", "free_port", "wait_until"]
