"""Measures the figures that the docs show, saves them as JSON, and writes the docs from that."""
