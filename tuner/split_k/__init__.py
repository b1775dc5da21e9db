"""Split-K as a measured choice: a dispatch against the two that can take its place."""
