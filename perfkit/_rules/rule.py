"""A rule: which choice runs at which values of one or two numbers."""

import math
import numbers
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

# What a rule can test. "work" is a whole number from 0 up, and the others may be any number.
FEATURES = ("work", "x", "y", "x * y")


class Choice(NamedTuple):
    """The `name` of an implementation, and the `params` that it is called with."""

    name: str
    params: Mapping[str, Any] = {}

    def __hash__(self) -> int:
        return hash((self.name, frozenset(self.params.items())))

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.params.items())
        return f"{self.name}({settings})" if settings else self.name


Branch = tuple[float, "Choice | Rule"]


class Rule(tuple[tuple[float, Any], ...]):
    """Steps `(work, impl)`: each implementation runs from its work up to the next step's.

    `branches` holds the same steps with each whole `Choice`, and `on` names the number that they
    test. In a rule over x and y, a step may lead to a further rule.

    `source` is "heuristic", "default", "tuned" or "set". The steps describe calls in a hot loop. A
    call after a pause wakes parked workers only from `wake` units of work; None leaves that to the
    cost model. `evidence` holds the measurements behind a tuned rule.
    """

    branches: tuple[Branch, ...]
    on: str
    source: str
    wake: float | None
    evidence: Mapping[str, Any]

    def __new__(
        cls,
        steps: Iterable[tuple[float, Any]],
        source: str = "set",
        wake: float | None = None,
        evidence: Mapping[str, Any] | None = None,
        on: str = "work",
    ) -> Self:
        branches = _tidy(steps.branches if isinstance(steps, Rule) else steps, on)
        names = [(start, to.name if isinstance(to, Choice) else to) for start, to in branches]
        rule = super().__new__(cls, names)
        wake = None if wake is None else checked_work(wake)
        vars(rule).update(branches=branches, on=on, source=source, wake=wake)
        vars(rule).update(evidence=evidence or {})
        return rule

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a rule cannot be changed; use perfkit.thresholds.set")

    def __reduce__(self) -> tuple[Any, ...]:
        return Rule, (self.branches, self.source, self.wake, self.evidence, self.on)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Rule):
            return (self.branches, self.on) == (other.branches, other.on)
        return tuple(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __str__(self) -> str:
        number = f"{self.on} = " if not tested(self) <= {"x", "work"} else ""
        parts = [f"[{to}]" if isinstance(to, Rule) else str(to) for _, to in self.branches]
        limits = ["", *(f" from {number}{start:,}" for start, _ in self[1:])]
        return ", ".join(map(str.__add__, parts, limits))

    def choose(self, work: float, y: float | None = None) -> str:
        """The name of the implementation for this much work, or at this x and y."""
        return self.choice(work, y).name

    def choice(self, x: float, y: float | None = None) -> Choice:
        """As `choose`, with the parameters."""
        if y is None and self.on.endswith("y"):
            raise TypeError("this rule needs both x and y")
        to = self.branches[_place(self, x, y)][1]
        return to.choice(x, y) if isinstance(to, Rule) else to

    def threshold(self, impl: str = "parallel") -> float:
        """The least work at which `impl` runs; `math.inf` if it never does."""
        return next((work for work, name in self if name == impl), math.inf)


def feature(on: str, x: Any, y: Any) -> Any:
    return 1.0 * x * y if on == "x * y" else y if on == "y" else x


def _place(rule: Rule, x: float, y: float | None) -> int:
    return max(1, bisect_right(rule, feature(rule.on, x, y), key=lambda step: step[0])) - 1


def way(rule: Rule | Choice, x: float, y: float | None = None) -> tuple[int, ...]:
    """Which step of the rule holds there, which of that step's own rule, and so on."""
    if isinstance(rule, Choice):
        return ()
    place = _place(rule, x, y)
    return (place, *way(rule.branches[place][1], x, y))


def leaves(rule: Rule | Choice) -> list[Choice]:
    """One choice for each way through the rule."""
    return [c for _, to in rule.branches for c in leaves(to)] if isinstance(rule, Rule) else [rule]


def tested(rule: Rule | Choice) -> set[str]:
    if isinstance(rule, Choice):
        return set()
    return {rule.on}.union(*(tested(to) for _, to in rule.branches))


def moved(rule: Rule, impl: str, work: float) -> Rule:
    """`rule` with `impl` starting at `work`. What ran before it fills any gap."""
    work, old = checked_work(work), rule.threshold(impl)
    steps: list[tuple[float, Any]] = list(rule.branches)
    others = [step for step in steps if step[1].name != impl]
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


def _tidy(steps: Iterable[tuple[float, Any]], on: str) -> tuple[Branch, ...]:
    if on not in FEATURES:
        raise ValueError(f"a rule tests one of {FEATURES}, not {on!r}")
    kinds = (str, Choice) if on == "work" else (str, Choice, Rule)
    tidy: list[Branch] = []
    previous = -math.inf
    for step in steps:
        if not isinstance(step, tuple | list) or len(step) != 2 or not isinstance(step[1], kinds):
            raise TypeError(f"each step of a rule must be (work, implementation), got {step!r}")
        start, to = step[0], Choice(step[1]) if isinstance(step[1], str) else step[1]
        if on == "work" or isinstance(start, bool) or not isinstance(start, int | float):
            start = checked_work(start)
        if start == math.inf:
            continue
        if tidy and not start > previous:
            raise ValueError(f"a rule's thresholds must increase, but {start} follows {previous}")
        previous = start if tidy or on == "work" else -math.inf  # the first step has no lower end
        if not tidy or tidy[-1][1] != to:
            tidy.append((previous, to))
    if not tidy or tidy[0][0] > 0:
        raise ValueError("a rule must start at work 0, as in ((0, 'serial'), (50_000, 'parallel'))")
    return tuple(tidy)
