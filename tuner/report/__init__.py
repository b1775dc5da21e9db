"""Writes results as JSON, JUnit, Markdown and a page."""
