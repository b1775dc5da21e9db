"""Writes and reads tuning specs."""
