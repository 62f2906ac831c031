"""The commands. Each is thin: it parses, calls the library and prints."""
