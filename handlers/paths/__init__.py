"""The `paths` built-in: its globs, the paths that an event names, and where they lead."""

from hookbus.handlers.paths.handler import Paths

__all__ = ["Paths"]
