"""Lowering recipes: pipelines for NVIDIA's tensor cores that a spec carries with it."""
