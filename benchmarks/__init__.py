"""Measures hookbus beside the bare Redis commands and its peers. Run: python -m benchmarks"""
