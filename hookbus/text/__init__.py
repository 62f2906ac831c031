"""Text as people write and read it: durations, times, globs, files and safe output."""
