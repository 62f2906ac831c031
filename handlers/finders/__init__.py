"""Finds addresses and listed words in text."""
