"""Timing: the sweep engine. Free of Numba and matplotlib."""

from perfkit._machine.grid import Sizes, sizes
from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.events import Event
from perfkit._measure.mapping import sweep2d
from perfkit._measure.sweeping import sweep

__all__ = ["Event", "MismatchError", "Sizes", "sizes", "sweep", "sweep2d"]
