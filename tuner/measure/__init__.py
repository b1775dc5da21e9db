"""Verifies and times kernels."""
