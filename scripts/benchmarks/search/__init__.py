"""Compares search strategies on recorded timings, with no device."""
