"""The routes of the HTTP API, one subject to a file."""
