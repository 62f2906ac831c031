"""Watching over a bus: search, metrics, alerts and the archive."""
