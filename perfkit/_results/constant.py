"""The one constant that serves several machines best, and the case for it."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfkit._machine.octaves import octave_widths
from perfkit._results.choices import as_result, has_own_work, just_above
from perfkit._results.regret import (
    Regret,
    checked_threshold,
    describe,
    in_work,
    log_ratios,
    regret,
    sides,
)
from perfkit._results.result import Result
from perfkit._results.sheet import Sheet, one_line
from perfkit._results.territory import Floats, scaled
from perfkit._results.units import format_size

_TOLERANCE = 0.02


@dataclass(frozen=True, repr=False, eq=False)
class Threshold:
    """A constant for the code `above if work >= value else below`.

    Attributes:
        value: The roundest value on the plateau. `math.inf` is never, and 0 is always.
        plateau: The least and the greatest value that are about as good as the best.
        current: The constant in use, if one was given.
        regrets: What `value` costs in each result.
    """

    value: float
    plateau: tuple[float, float]
    below: str
    above: str
    current: float | None
    regrets: tuple[Regret, ...]
    _results: Sequence[tuple[str, Result]] = field(default=())
    _tolerance: float = _TOLERANCE

    def to_markdown(self) -> str:
        """For a pull request: old against new on each machine, and how to reproduce it."""
        head, *body = ([markdown_text(cell) for cell in line] for line in self._lines())
        table = [f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *body)]
        sweeps = [
            f"- {markdown_text(f'{name}: {_conditions(result)}')}" for name, result in self._results
        ]
        code = self._recipe()
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
        parts = [
            f"**{markdown_text(self._headline())}**",
            "\n".join(table),
            *map(markdown_text, self._notes()),
            "To reproduce, run this with your `kernels` and `setup` on each machine:",
            f"{fence}python\n{code}\n{fence}",
            "\n".join(sweeps),
        ]
        return "\n\n".join(parts) + "\n"

    def __repr__(self) -> str:
        return repr(self._sheet())

    def _repr_html_(self) -> str:
        return self._sheet()._repr_html_()

    def _sheet(self) -> Sheet:
        return Sheet(self._lines(), [self._headline(), *self._notes()])

    def _headline(self) -> str:
        old = "" if self.current is None else f" (now {_shown(self.current)})"
        rule = describe(self.value, self.below, self.above)
        return f"Best threshold: {_shown(self.value)}{old}. Run {rule}."

    def _lines(self) -> list[list[str]]:
        constants = [("new", self.value)]
        if self.current is not None:
            constants.insert(0, ("old", self.current))
        lines = [["machine", "crossover in work (95% interval)"]]
        lines[0] += [f"{age} ({_shown(t)}): mean, worst regret" for age, t in constants]
        for name, result in self._results:
            costs = [_cost(regret(result, t, self.below, self.above)) for _, t in constants]
            lines.append([name, _crossings(result, self.below, self.above), *costs])
        return lines

    def _notes(self) -> list[str]:
        low, high = map(_shown, self.plateau)
        notes = [
            f"Plateau: {low} to {high}, within {100 * self._tolerance:g} percentage points of the "
            "least worst-case regret. Regret is the chosen kernel's time over the faster one's, "
            "less one, at the measured sizes; in the mean, each octave of work weighs the same."
        ]
        if self.current is not None and self.plateau[0] <= self.current <= self.plateau[1]:
            notes.append("The current value is on the plateau: these timings ask for no change.")
        for name, result in self._results:
            work = result.work[~np.isnan(log_ratios(result, self.below, self.above))]
            if not work.min() < self.value <= work.max():
                low, high = format_size(work.min()), format_size(work.max())
                notes.append(f"Only work from {low} to {high} was measured on {name}.")
            notes += [f"Warning ({name}): {warning}" for warning in result.warnings]
        return notes

    def _recipe(self) -> str:
        result = self._results[0][1]
        work = ", work=work" if has_own_work(result) else ""
        current = 'float("inf")' if self.current == math.inf else repr(self.current)
        tolerance = "" if self._tolerance == _TOLERANCE else f", tolerance={self._tolerance}"
        return (
            "import perfkit as pk\n\n"
            f"sizes = {result.n_range.tolist()}\n"
            f"result = pk.sweep(kernels, sizes, setup{work})\n"
            'result.save("run.json")  # for several machines, pass a list of pk.load(...) below\n'
            f"best = pk.best_threshold(result, current={current}, "
            f"below={self.below!r}, above={self.above!r}{tolerance})\n"
            "print(best.to_markdown())"
        )


def best_threshold(
    results: Any,
    current: float | None = None,
    *,
    below: str | None = None,
    above: str | None = None,
    tolerance: float = _TOLERANCE,
) -> Threshold:
    """The roundest constant, in work, with about the least worst-case regret over all results.

    Each result is judged by its own timings alone, so their machines and sizes may differ.

    Args:
        results: One result, a list, or a dict that names them.
        current: The constant in use, to compare with. It does not change the answer.
        below, above: Labels, as for `regret`.
        tolerance: How much more regret than the least still counts as being as good.
    """
    named = _named(results)
    each = [result for _, result in named]
    current = None if current is None else checked_threshold("current", current)
    tolerance = checked_threshold("tolerance", tolerance)
    below, above = sides(each, below, above)
    curves = [(result.work, log_ratios(result, below, above)) for result in each]
    values = _candidates(each)
    costs = np.array([_costs(*curve, np.array(values, float)) for curve in curves])
    worst, mean = costs[:, 0].max(axis=0), costs[:, 1].mean(axis=0)
    if worst.min() == math.inf:
        raise ValueError(
            f"every threshold sends some size to a kernel that failed or was skipped there; "
            f"check that below={below!r} and above={above!r} are the right way round"
        )
    # Where one size sets the worst case whatever the constant, the mean still tells them apart.
    good = worst <= worst.min() + tolerance
    first = last = int(np.argmin(np.where(good, mean, np.inf)))
    good &= mean <= mean[first] + tolerance
    while first > 0 and good[first - 1]:
        first -= 1
    while last + 1 < len(values) and good[last + 1]:
        last += 1
    value = values[min(range(first, last + 1), key=lambda i: (_clutter(values[i]), worst[i]))]
    regrets = tuple(regret(result, value, below, above) for result in each)
    plateau = values[first], values[last]
    return Threshold(value, plateau, below, above, current, regrets, named, tolerance)


def _named(results: Any) -> list[tuple[str, Result]]:
    if isinstance(results, Mapping):
        named = [(str(name), as_result(result)) for name, result in results.items()]
    else:
        several = isinstance(results, Iterable) and not isinstance(results, str)
        each = map(as_result, results if several else [results])
        named = [(", ".join(filter(None, [str(r.machine), r.title])), r) for r in each]
    if not named:
        raise ValueError("there must be at least one result")
    names = [name for name, _ in named]
    return [
        (f"{name} ({place + 1})" if names.count(name) > 1 else name, result)
        for place, (name, result) in enumerate(named)
    ]


def _candidates(results: Sequence[Result]) -> list[float]:
    """Always, never, both sides of each measured work, and the three-digit numbers in range."""
    measured = np.concatenate([result.work for result in results]).tolist()
    low, high = min((work for work in measured if work > 0), default=1), max(measured)
    powers = range(math.floor(math.log10(low)) - 2, math.ceil(math.log10(max(low, high))))
    numbers = [float(f"{digits}e{power}") for power in powers for digits in range(100, 1000)]
    if isinstance(low, int):
        numbers = [int(number) for number in numbers if number.is_integer()]
    inside = (number for number in numbers if low <= number <= high)
    return sorted({0, *measured, *map(just_above, measured), *inside, math.inf})


def _costs(work: Floats, gaps: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """The worst and the mean regret of each threshold in one result."""
    order = [index for index in np.argsort(work) if not np.isnan(gaps[index])]
    work, gaps = work[order], gaps[order]
    shares = octave_widths(work) / octave_widths(work).sum()
    late, early = np.expm1(np.maximum(gaps, 0)), np.expm1(np.maximum(-gaps, 0))
    split = np.searchsorted(work, thresholds)

    def combined(how: np.ufunc, left: Floats, right: Floats) -> Floats:
        before = how.accumulate(np.append(0, left))
        after = how.accumulate(np.append(0, right[::-1]))[::-1]
        return np.asarray(how(before, after)[split])

    worst = combined(np.maximum, late, early)
    # The sizes next to the threshold count too, or a coarse grid would make a wide gap look free.
    both = np.isfinite(gaps)
    ends = work[both][0], work[both][-1]
    inside = (ends[0] < thresholds) & (thresholds < ends[1])
    gap = np.interp(scaled(thresholds[inside], ends), scaled(work[both], ends), gaps[both])
    worst[inside] = np.maximum(worst[inside], np.expm1(np.abs(gap)))
    return worst, combined(np.add, late * shares, early * shares)


def _clutter(value: float) -> tuple[int, bool, bool]:
    """Least for no threshold at all; then few digits, and of those 1, then a final 5."""
    if value in (0, math.inf):
        return 0, value == 0, False
    digits = repr(float(value)).partition("e")[0].replace(".", "").strip("0")
    return len(digits), digits != "1", digits[-1] != "5"


def _shown(threshold: float) -> str:
    return {0: "always", math.inf: "never"}.get(threshold) or format_size(threshold)


def _cost(cost: Regret) -> str:
    size = format_size(cost.worst_size)
    if math.isinf(cost.worst):
        return f"its kernel failed or was skipped at size {size}"
    return f"{cost.mean:.1%}, {cost.worst:.1%}" + (f" at size {size}" if cost.worst else "")


def _crossings(result: Result, below: str, above: str) -> str:
    found = []
    for crossover in result.crossovers(below, above):
        _, later, low, high = in_work(result, crossover)
        limits = f"{format_size(low)} to {format_size(high)}"
        remarks = f", to '{below}'" * (later != above) + ", no spread" * (not crossover.has_spread)
        found.append(f"{format_size(crossover.work)} ({limits}{remarks})")
    return "; ".join(found) or "none found"


def _conditions(result: Result) -> str:
    sizes, machine = result.n_range, result.machine
    span = f"{len(sizes)} sizes from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    if has_own_work(result):
        span += f" (work {format_size(result.work[0])} to {format_size(result.work[-1])})"
    versions = [f"{name} {version}" for name, version in machine.versions.items()]
    return ", ".join(filter(None, [span, result.xlabel, str(machine), machine.system, *versions]))


def markdown_text(text: str) -> str:
    """Markdown, HTML, maths and table syntax in a label must show as typed."""
    plain = re.sub(r"[\\`*_\[\]|~$#@!]", r"\\\g<0>", one_line(text))
    return plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
