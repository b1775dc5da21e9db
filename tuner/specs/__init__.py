"""Specs as files."""
