"""Decides what the compiler may be given out of a store, which anyone may have written.

Flags and IR can both make it run a program or write a file, so each is held to a list of what is
known to do neither.
"""
