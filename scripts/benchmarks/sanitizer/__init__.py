"""Runs recipes of every kind under NVIDIA's compute-sanitizer."""
