"""The main job in one run."""
