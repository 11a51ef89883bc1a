"""What `best_threshold` returns: a constant, and the case for it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perfkit._machine.facts import in_full
from perfkit._machine.privacy import without_home
from perfkit._results.choosing.choices import has_own_work
from perfkit._results.choosing.decision import Decided
from perfkit._results.choosing.regret import Regret, describe, in_work, pair_timings, regret
from perfkit._results.result import Result
from perfkit._results.warning import reworded
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.recommendation import difference
from perfkit._results.wording.sharing import shared_warnings
from perfkit._results.wording.sheet import Sheet, markdown_table, markdown_text
from perfkit._results.wording.units import format_size
from perfkit._rules.fitting import TOLERANCE


@dataclass(frozen=True, repr=False, eq=False)
class Threshold(Decided):
    """A constant for the code `above if work >= value else below`.

    Attributes:
        value: A round value on the plateau. `math.inf` is never, and 0 is always.
        plateau: The least and the greatest value that are about as good as the best.
        current: The constant in use. Without one, `decision` and `gain` are None.
        regrets: What `value` costs in each result.
    """

    value: float
    plateau: tuple[float, float]
    below: str
    above: str
    current: float | None
    regrets: tuple[Regret, ...]
    _results: Sequence[tuple[str, Result]]
    _tolerance: float
    _decision: Any  # a Decision, or None without `current`

    def to_markdown(self) -> str:
        """For a pull request: old against new on each machine, and how to reproduce it."""
        sweeps = [
            f"- {markdown_text(f'{name}: {_conditions(result)}')}" for name, result in self._results
        ]
        code = without_home(self._recipe())
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
        parts = [
            f"**{markdown_text(self.answer)}**",
            markdown_table(self._lines()),
            *map(markdown_text, self._answer.lines()[1:]),
            "To reproduce, run this with your `kernels` and `setup` on each machine:",
            f"{fence}python\n{code}\n{fence}",
            "\n".join(sweeps),
        ]
        return "\n\n".join(parts) + "\n"

    def __repr__(self) -> str:
        return "\n".join(self._answer.lines(repr(Sheet(self._lines()))))

    def _repr_html_(self) -> str:
        return self._answer.html(Sheet(self._lines())._repr_html_())

    @property
    def answer(self) -> str:
        """What to do, in one or two sentences."""
        new = _shown(self.value)
        if self._decision is None or self.current is None:
            return f"Best threshold: {new}. Run {describe(self.value, self.below, self.above)}."
        (word, gain, reason), old = self._decision, _shown(self.current)
        if word == "change":
            why = reason or f"The new one {gain._in_words('the old')}."
            return f"Change the threshold from {old} to {new}. {why}"
        if word == "keep":
            return f"Keep the threshold at {old}. {reason}"
        return f"Cannot tell whether to change the threshold from {old}. {reason}"

    @property
    def _answer(self) -> Answer:
        warnings = [
            reworded(each, f"On {name}: {each}" if self._results[1:] else each)
            for name, result in self._results
            for each in shared_warnings(result, result.machine)
        ]
        return Answer(self.answer, self._notes(), warnings)

    def _lines(self) -> list[list[str]]:
        constants = [("new", self.value)]
        if self.current is not None:
            constants.insert(0, ("old", self.current))
        lines = [["result", "crossover in work (95% interval)"]]
        lines[0] += [f"{age} ({_shown(t)}): time lost, mean and worst" for age, t in constants]
        sides: dict[str, Any] = {"below": self.below, "above": self.above}
        for name, result in self._results:
            costs = [_cost(regret(result, t, **sides)) for _, t in constants]
            lines.append([name, _crossings(result, self.below, self.above), *costs])
        return lines

    def _notes(self) -> list[str]:
        low, high = map(_shown, self.plateau)
        notes = []
        if self._decision and self.decision != "keep" and math.isfinite(self.gain.value):
            rule = describe(self.value, self.below, self.above)
            gain = self.gain._in_words("the current value")
            notes.append(
                f"The best fit runs {rule}." + f" It {gain}." * (self.decision != "change")
            )
        notes.append(
            f"Thresholds from {low} to {high} are within {100 * self._tolerance:g}% of the best. "
            "Time lost is against the faster kernel at each size. In the mean, each doubling of "
            "the work weighs the same, and the worst includes the cost at the threshold itself."
        )
        notes += filter(None, [self._difference()])
        for name, result in self._results:
            work = result.work[pair_timings(result, self.below, self.above).weights > 0]
            constants = [self.value] if self.current is None else [self.value, self.current]
            if not all(work.min() < constant <= work.max() for constant in constants):
                low, high = format_size(work.min()), format_size(work.max())
                notes.append(f"Only work from {low} to {high} was measured on {name}.")
        scopes = [
            (name, text) for name, result in self._results if (text := " ".join(result._scope))
        ]
        if len({text for _, text in scopes}) == 1:
            return [*notes, scopes[0][1]]
        return [*notes, *(f"{name}: {text}" for name, text in scopes)]

    def _difference(self) -> str:
        """Why the value is not the crossover."""
        if self._results[1:]:
            return "One threshold must serve every result, so it need not be the crossover of any."
        crossovers = self._results[0][1].crossovers(self.below, self.above)
        cuts = [self.value] if 0 < self.value < math.inf else []
        if cuts and not crossovers:
            return "No crossover is shown, so this value is only the best fit to these timings."
        return difference(cuts, crossovers)

    def _recipe(self) -> str:
        result = self._results[0][1]
        work = ", work=work" if has_own_work(result) else ""
        current = 'float("inf")' if self.current == math.inf else repr(self.current)
        tolerance = "" if self._tolerance == TOLERANCE else f", tolerance={self._tolerance}"
        return (
            "import perfkit as pk\n\n"
            f"sizes = {result.n_range.tolist()}\n"
            f"result = pk.sweep(kernels, sizes, setup{work}, processes=8)\n"
            'result.save("run.json")  # for several machines, pass a list of pk.load(...) below\n'
            f"best = pk.best_threshold(result, current={current}, "
            f"below={self.below!r}, above={self.above!r}{tolerance})\n"
            "print(best.to_markdown())"
        )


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
        remarks = (f", to '{below}'" if later != above else "") + (
            ", no spread" if not crossover.has_spread else ""
        )
        found.append(f"{format_size(crossover.work)} ({limits}{remarks})")
    return "; ".join(found) or "none found"


def _conditions(result: Result) -> str:
    sizes = result.n_range
    span = f"{len(sizes)} sizes from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    if has_own_work(result):
        span += f" (work {format_size(result.work[0])} to {format_size(result.work[-1])})"
    return ", ".join(filter(None, [span, result.xlabel, in_full(result.machine)]))
