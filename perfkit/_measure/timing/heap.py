"""Hiding from the garbage collector what the process held before a kernel's inputs were made.

A full collection visits every object, so its cost would otherwise be that of the whole notebook.
"""

import gc

_setups = 0  # since it was first hidden


def hide() -> None:
    """Before each setup. What is hidden cannot be freed, so more is added ever more seldom."""
    global _setups
    _setups += 1
    if _setups.bit_count() == 1:
        if _setups > 1:
            gc.collect()
        gc.freeze()


def age_inputs() -> None:
    """After each setup, or the first collections to meet its objects would be a kernel's cost."""
    gc.collect()


def reveal() -> None:
    global _setups
    if _setups:
        gc.unfreeze()
    _setups = 0
