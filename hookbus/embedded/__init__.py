"""Fetches and runs a private server for those who have none."""
