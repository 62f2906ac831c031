"""Reads a shell line as the commands that it would run."""
