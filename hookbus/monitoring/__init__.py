"""How a bus is doing: status, warnings, metrics and alerts."""
