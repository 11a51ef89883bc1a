"""What there is to tune. A user's function and each of perfkit's operations present one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from perfkit._machine.grid import Grid
from perfkit._results.calls import Calls
from perfkit._rules.fitting import fit
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import Demand, Timings

Point = tuple[Any, ...]  # the sizes that `setup` is given: one, or two
Limits = tuple[int | None, float]  # max_branches and tolerance


@dataclass(frozen=True)
class Problem:
    name: str
    kernels: Mapping[Choice, Callable[..., Any]]  # the first gives the right answer
    grids: Sequence[Grid]
    setup: Callable[..., Any]
    in_force: Rule
    # The numbers that a rule tests, from a call's arguments or, where that is free, from a point.
    size_of: Callable[[tuple[Any, ...]], Point] | None = None
    work_at: Callable[[Any], float] | None = None
    fit: Callable[[Sequence[Timings], int | None, float, Demand | None], Rule] = fit
    least_sizes: Mapping[Choice, float] = field(default_factory=dict)  # at which to try them
    allocates: bool = True  # whether the candidates may differ in their temporary memory
    # The setups on which a rule is checked: this one, then others that give the same kind of input.
    cases: Sequence[Callable[..., Any]] = ()
    wrong: Mapping[Choice, tuple[Point, str, str]] = field(default_factory=dict)  # where, and how
    xlabel: str = ""
    calls: Calls | None = None  # on which rules are judged, in place of the whole range
    close: Callable[[], None] = lambda: None  # undoes what `setup` has done

    @property
    def demand(self) -> Demand | None:
        return self.calls._demand if self.calls else None


def as_size(point: Point) -> Any:
    """As users see it: a number, or a pair."""
    return point if point[1:] else point[0]
