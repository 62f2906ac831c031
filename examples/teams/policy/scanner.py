"""Stands in for a slow service, so that a flood of calls keeps the workers busy."""

import time


def scan(event):
    time.sleep(0.5)
