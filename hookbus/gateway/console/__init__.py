"""The console: pages that the gateway renders whole, and one small script that keeps them fresh.

visits.py lets a visitor in, rendering.py makes a page, and routes.py lists the modules that hold pages.
"""
