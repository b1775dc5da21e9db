"""Finds devices, and verifies and times kernels on them."""
