"""Computes what a dispatch should produce, in NumPy, so that no IREE code vouches for itself."""
