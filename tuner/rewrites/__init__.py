"""Finds, tunes, races and proves rewrites, which turn one dispatch into several pieces."""
