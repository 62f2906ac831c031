"""Files of events: reading them, and publishing them as a batch."""
