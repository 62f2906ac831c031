"""What handler classes are built with: their context, fields, state and option checks."""
