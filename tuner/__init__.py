"""Tries what `candidates` proposes, and keeps what is right and faster."""

__version__ = "0.1.0"
