"""The compiled core: passes over contiguous buffers, without the GIL.

Callers validate the user's input. The core checks only what keeps memory safe.
"""
