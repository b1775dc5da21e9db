"""Lowering recipes: kernels for tensor cores that a spec carries with it.

`family` says what a family provides, and `lowering` lists the families. `geometry` and `kernel`
know no instruction set. `mma_sync` holds the families for one.
"""
