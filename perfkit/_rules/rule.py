"""A rule: which implementation runs at which amount of work."""

import math
import numbers
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Any, Self

Step = tuple[int, str]


class Rule(tuple[Step, ...]):
    """Steps `(work, impl)`: each implementation runs from its work up to the next step's.

    `source` is "heuristic", "tuned" or "set". The steps describe calls in a hot loop. A lone call
    wakes parked workers only from `wake` units of work; None leaves that to the cost model.
    `evidence` holds the measurements behind a tuned rule.
    """

    source: str
    wake: float | None
    evidence: Mapping[str, Any]

    def __new__(
        cls,
        steps: Iterable[tuple[float, str]],
        source: str = "set",
        wake: float | None = None,
        evidence: Mapping[str, Any] | None = None,
    ) -> Self:
        rule = super().__new__(cls, _tidy(steps))
        wake = None if wake is None else checked_work(wake)
        vars(rule).update(source=source, wake=wake, evidence=evidence or {})
        return rule

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a rule cannot be changed; use perfkit.thresholds.set")

    def __str__(self) -> str:
        return ", ".join(f"{impl} from {work:,}" if work else impl for work, impl in self)

    def choose(self, work: float) -> str:
        """The implementation for this much work."""
        return self[max(1, bisect_right(self, work, key=lambda step: step[0])) - 1][1]

    def threshold(self, impl: str = "parallel") -> float:
        """The least work at which `impl` runs; `math.inf` if it never does."""
        return next((work for work, name in self if name == impl), math.inf)


def moved(rule: Rule, impl: str, work: float) -> Rule:
    """`rule` with `impl` starting at `work`. What ran before it fills any gap."""
    work, old = checked_work(work), rule.threshold(impl)
    others = [step for step in rule if step[1] != impl]
    if not others or others[0][0] > 0:
        others.insert(0, (0, "parallel" if impl == "serial" else "serial"))
    below = [step for step in others if step[0] < work]
    above = [step for step in others if step[0] > max(work, old)]
    return Rule([*below, (work, impl), *above], wake=rule.wake)


def checked_work(work: object) -> float:
    if isinstance(work, bool) or not isinstance(work, numbers.Real):
        raise TypeError(f"a threshold must be a number, got {work!r}")
    if not float(work) >= 0:
        raise ValueError(f"a threshold must be 0 or more (math.inf for never), got {work}")
    return math.inf if work == math.inf else math.ceil(float(work))


def _tidy(steps: Iterable[tuple[float, str]]) -> list[Step]:
    tidy: list[Step] = []
    previous = -1.0
    for step in steps:
        if not isinstance(step, tuple | list) or len(step) != 2 or not isinstance(step[1], str):
            raise TypeError(f"each step of a rule must be (work, implementation), got {step!r}")
        work = checked_work(step[0])
        if work == math.inf:
            continue
        if work <= previous:
            raise ValueError(f"a rule's thresholds must increase, but {work} follows {previous}")
        previous = work
        if not tidy or tidy[-1][1] != step[1]:
            tidy.append((int(work), step[1]))
    if not tidy or tidy[0][0] != 0:
        raise ValueError("a rule must start at work 0, as in ((0, 'serial'), (50_000, 'parallel'))")
    return tidy
