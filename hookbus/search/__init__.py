"""Finds results on the result stream."""
