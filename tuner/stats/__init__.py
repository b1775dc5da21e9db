"""Gains and differences, with their uncertainty."""
