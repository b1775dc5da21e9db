"""Drives IREE's compiler."""
