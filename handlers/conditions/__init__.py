"""Decides whether a hook applies to an event: `event`, `match`, `unless` and `when`."""
