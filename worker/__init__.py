"""The processes that take events from the bus and run the chain."""
