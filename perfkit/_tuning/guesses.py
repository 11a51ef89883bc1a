"""Which untimed candidates to try next, from how others did here and how they did elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit._rules.rule import Choice
from perfkit._rules.timings import Floats

_OPTIMISM = 0.3  # for each value of a parameter that no timed candidate has
_MOST_SURPRISE = 1.0
_SWEEPS = 4


class Layout:
    """Where each candidate lies in the grids."""

    def __init__(self, choices: Sequence[Choice]) -> None:
        self.variants = _codes([choice.name for choice in choices])
        keys = dict.fromkeys((choice.name, key) for choice in choices for key in choice.params)
        # For each parameter of each variant, the place of a candidate's value; 0 if it has none.
        self._axes = [
            _codes(
                [(c.params[key],) if c.name == name and key in c.params else () for c in choices]
            )
            for name, key in keys
        ]

    def neighbours(self, candidate: int) -> list[int]:
        """Those that differ by one step in one parameter."""
        steps = sum((np.abs(axis - axis[candidate]) for axis in self._axes), 0 * self.variants)
        is_near = (steps == 1) & (self.variants == self.variants[candidate])
        return [int(k) for k in np.flatnonzero(is_near)]

    def guess(self, lags: Floats, earlier: Floats) -> tuple[Floats, Floats]:
        """Each candidate's log time over the best, and how much less it may well be.

        `lags` is NaN where unknown. Each variant and each value adds its own effect to `earlier`.
        """
        known = np.isfinite(lags)
        rest = np.clip(lags - earlier, -_MOST_SURPRISE, _MOST_SURPRISE)[known]
        guesses, hope = earlier + (rest.mean() if len(rest) else 0), np.zeros(len(lags))
        rest = rest - (rest.mean() if len(rest) else 0)
        for axis in [self.variants, *self._axes] * _SWEEPS:
            counts = np.bincount(axis[known], minlength=axis.max() + 1)
            effects = np.bincount(axis[known], rest, len(counts)) / (counts + 1)
            rest, guesses = rest - effects[axis[known]], guesses + effects[axis]
            hope += _OPTIMISM / _SWEEPS / (1 + counts[axis]) ** 2
        return np.where(known, lags, guesses), hope


def _codes(values: Sequence[object]) -> NDArray[np.intp]:
    """Numbers get their rank, and anything else the order of its first use."""
    distinct: list[Any] = list(dict.fromkeys(values))
    with suppress(TypeError):
        distinct = sorted(distinct)
    places = {value: place for place, value in enumerate(distinct)}
    return np.array([places[value] for value in values])
