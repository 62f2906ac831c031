"""The built-in handlers, one to a file."""
