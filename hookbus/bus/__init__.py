"""What lives in Redis: keys, wire format, scripts and connections."""
