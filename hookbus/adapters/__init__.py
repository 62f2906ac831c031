"""Guards for agent frameworks and coding agents."""
