"""From a YAML file to handlers."""
