"""Finds out whether a finished spec holds: that it applies, and harms no model."""
