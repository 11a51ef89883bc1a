"""The two sides of a constant: forcing each, and finding what the library tests at each size."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from perfkit._audit.constant import FAR, Constant
from perfkit._audit.probing import Fork, Probe
from perfkit._machine.grid import Grid
from perfkit._measure.job import Function
from perfkit._measure.workers.worker import Worker
from perfkit._results import Result, ResultWarning
from perfkit._results.wording.units import format_size, format_sizes, join_words

Case = tuple[Function, Function | None]  # a call and its setup


class Side(NamedTuple):
    """What probing found for one case."""

    fork: Fork
    switch: float | None  # the least size above today's value, or the least one below it


class Sides:
    """Probes where the timings are taken: in a new process, unless they are taken in this one."""

    def __init__(
        self, constant: Constant, cases: Mapping[str, Case], ask: Callable[..., Any]
    ) -> None:
        self.constant, self._cases, self._ask = constant, cases, ask

    def kernels(self, case: str) -> list[Function]:
        return [
            self.constant.forcing(self._cases[case][0], value)
            for value in (FAR, self.constant.least)
        ]

    def survey(self, grid: Grid) -> tuple[dict[str, Side], list[str]]:
        """The cases in which the constant has an effect, and a sentence on the others."""
        forks = {case: self._ask(case, "fork", grid.given) for case in self._cases}
        found = {
            case: Side(fork, switch_of(partial(self._is_above, case), grid))
            for case, fork in forks.items()
            if isinstance(fork, Fork)
        }
        name, idle = self.constant.name, [f"'{case}'" for case in forks if case not in found]
        if not found:
            copies = self.constant.copies()
            cause = "It may use a copy, such as `from x import` or a default argument makes."
            if copies:
                cause = f"`from x import` has made a copy, so audit {join_words(copies, 'or')}."
            raise ValueError(
                f"{name} has no effect: the call ran the same Python code under a tiny and a huge "
                f"value, at sizes up to {format_size(min(forks.values()))}. {cause}"
            )
        return found, [f"It has no effect for {join_words(idle)}, left out here."] * bool(idle)

    def current(self, case: str, grid: Grid) -> float:
        """Today's value, but infinite where that is 0 and turns the upper side off."""
        is_off = not (self.constant.today or any(self._is_above(case, n) for n in grid.given))
        return math.inf if is_off else self.constant.today

    def over_work(self, case: str, result: Result) -> Result:
        """With the number that the library tests as the work, and only where it tests one."""
        works = [self._ask(case, "work", size) for size in result.n_range.tolist()]
        kept = [place for place, work in enumerate(works) if work is not None]
        if not kept:
            return result
        notes = []
        if idle := np.delete(result.n_range, kept).tolist():
            text = f"The constant has no effect at {format_sizes(idle)}, left out here."
            notes.append(ResultWarning(text, sizes=idle))
        work, warnings = np.array([works[place] for place in kept]), (*result.warnings, *notes)
        return replace(result._only_at(kept), work=work, warnings=warnings)

    def _is_above(self, case: str, size: float) -> bool:
        return bool(self._ask(case, "is_above", size, min(self.constant.today, FAR)))


@contextmanager
def sides_of(constant: Constant, cases: Mapping[str, Case], in_worker: bool) -> Iterator[Sides]:
    if not in_worker:
        yield Sides(constant, cases, _Probes(constant, cases).ask)
        return
    with Worker() as worker:
        worker.keep(_Probes, constant, cases)
        yield Sides(constant, cases, partial(worker.call, "ask"))


class _Probes:
    def __init__(self, constant: Constant, cases: Mapping[str, Case]) -> None:
        self._probes = {case: Probe(constant, *own) for case, own in cases.items()}

    def ask(self, case: str, method: str, *arguments: Any) -> Any:
        return getattr(self._probes[case], method)(*arguments)


def switch_of(side_at: Callable[[float], Any], grid: Grid) -> float | None:
    """The least size on the second side, if the sizes change sides just once."""
    sides = [side_at(size) for size in grid.given]
    changes = [k for k in range(1, len(sides)) if sides[k] != sides[k - 1]]
    if len(changes) != 1:
        return None
    low, high = grid.given[changes[0] - 1 : changes[0] + 1]
    while (middle := grid.between(low, high)) is not None:
        try:
            side = side_at(middle)
        except Exception:  # setup may take only the listed sizes
            return None
        if side not in (sides[0], sides[-1]):
            return None
        low, high = (middle, high) if side == sides[0] else (low, middle)
    return high
