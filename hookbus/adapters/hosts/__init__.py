"""Coding agents, one dialect to a file."""
