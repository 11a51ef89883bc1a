"""Hiding from the garbage collector what the process held before a kernel's inputs were made.

A full collection visits every object, so its cost would otherwise be that of the whole notebook.
"""

import gc
import sys

_setups = 0  # since it was first hidden


def hide() -> None:
    """Before each setup. What is hidden cannot be freed, so more is added ever more seldom."""
    global _setups
    if not _setups and _is_frozen():
        return  # by the program, whose own freeze `reveal` would end too
    _setups += 1
    if _setups.bit_count() == 1:
        if _setups > 1:
            gc.collect()
        gc.freeze()


def _is_frozen() -> bool:
    """Python 3.12 counts its immortal objects as frozen, so the count alone does not tell."""
    return bool(gc.get_freeze_count()) and all(each is not sys.modules for each in gc.get_objects())


def age_inputs() -> None:
    """After each setup, or the first collections to meet its objects would be a kernel's cost."""
    gc.collect()


def reveal() -> None:
    global _setups
    if _setups:
        gc.unfreeze()
    _setups = 0
