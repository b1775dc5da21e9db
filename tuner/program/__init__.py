"""The nouns of a program: its sources, dispatches, buffers and sizes."""
