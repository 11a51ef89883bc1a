"""What `best_threshold` returns: a constant, and the case for it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from perfkit._machine.privacy import without_home
from perfkit._results.choosing.choices import has_own_work
from perfkit._results.choosing.proposal import Proposal, cost_in_brief
from perfkit._results.choosing.regret import Regret, describe, in_work, regret
from perfkit._results.choosing.replacing import Chooser, by_threshold
from perfkit._results.choosing.workload import Weights
from perfkit._results.result import Result
from perfkit._results.wording.recommendation import difference
from perfkit._results.wording.units import format_size, join_words
from perfkit._rules.fitting import TOLERANCE


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Threshold(Proposal):
    """A constant for the code `above if work >= value else below`.

    Attributes:
        value: A round value on the plateau. `math.inf` is never, and 0 is always.
        plateau: The least and the greatest value that are about as good as the best.
        current: The constant in use. Without one, `decision` and `gain` are None.
    """

    value: float
    plateau: tuple[float, float]
    below: str
    above: str
    current: float | None
    _weights: Weights
    _without_outliers: Callable[["Threshold"], tuple["Threshold", dict[str, float]]]
    _subject: str = "the threshold"

    @cached_property
    def regrets(self) -> tuple[Regret | None, ...]:
        """What `value` costs in each result; None where no recorded call is in its range."""
        return self._regrets(self.value)

    @property
    def excluded(self) -> Mapping[str, float]:
        """The cases that one value cannot serve with the others, and the best value for each."""
        return self._by_case[1]

    @property
    def answer(self) -> str:
        """What to do, and why."""
        return " ".join(filter(None, [self._for_all, self._exclusion]))

    @property
    def _for_all(self) -> str:
        new = _shown(self.value)
        if self._decision is None or self.current is None:
            return f"Best threshold: {new}. Run {describe(self.value, self.below, self.above)}."
        (word, _, reason), old, subject = self._decision, _shown(self.current), self._subject
        if word == "change":
            lead = f"Change {subject} from {old} to {new}{self._memory}. {self._why_change()}"
        elif word == "keep":
            lead = f"Keep {subject} at {old}. {reason}"
        else:
            fit = ", though no value fits better" * (self.value == self.current)
            lead = f"Cannot tell whether to change {subject} from {old}{fit}. {reason}"
        return f"{lead} {self._bounds}".rstrip()

    @cached_property
    def _by_case(self) -> tuple["Threshold", dict[str, float]]:
        rest, excluded = self._without_outliers(self)
        return replace(rest, _subject=self._subject), excluded

    @property
    def _exclusion(self) -> str:
        rest, excluded = self._by_case
        if not excluded:
            return ""
        wishes = {0: f"always '{self.above}'", math.inf: f"always '{self.below}'"}
        named = [f"'{c}' (best: {wishes.get(t) or format_size(t)})" for c, t in excluded.items()]
        kept = join_words([f"'{case}'" for case in dict.fromkeys(p.case for p in rest._parts)])
        advice = rest._for_all[0].lower() + rest._for_all[1:]
        return f"The cases disagree, so exclude {join_words(named)}. For {kept}, {advice}"

    @property
    def _old(self) -> Chooser:
        return by_threshold(self.value if self.current is None else self.current)

    def _regrets(self, threshold: float) -> tuple[Regret | None, ...]:
        return tuple(
            regret(each.found, threshold, below=self.below, above=self.above, weights=self._weights)
            if each.shares.any()
            else None
            for each in self._workloads
        )

    def _lines(self) -> list[list[str]]:
        constants = [("new", self.value)]
        if self.current is not None:
            constants.insert(0, ("old", self.current))
        lines = [["result", "crossover in work (95% interval)"]]
        lines[0] += [f"{age} ({_shown(t)}): time lost, mean and worst" for age, t in constants]
        columns = zip(*(map(cost_in_brief, self._regrets(t)) for _, t in constants), strict=True)
        for (name, _, result), costs in zip(self._parts, columns, strict=True):
            lines.append([name, _crossings(result, self.below, self.above), *costs])
        return lines

    def _notes(self) -> list[str]:
        low, high = map(_shown, self.plateau)
        notes = []
        if self._decision and self.decision != "keep" and 0 < abs(self.gain.value) < math.inf:
            rule = describe(self.value, self.below, self.above)
            effect = self.gain._in_words("the current value", self._workloads[0].calls)
            gain = f" It {effect}{self._memory}."
            notes.append(f"The best fit runs {rule}." + gain * (self.decision != "change"))
        within = f"within {100 * self._tolerance:g}% of the best"
        counts = " The worst includes the cost at the threshold itself."
        notes.append(
            (f"Thresholds from {low} to {high} are" if low != high else f"Only {low} is")
            + f" {within}. Time lost is against the faster kernel at each size."
            + f" {self._how_time_counts()}"
            * bool(self._weights is None or self._workloads[0].calls)
            + counts * (self._weights is None)
        )
        notes += filter(None, [self._difference()])
        ranges: dict[str, list[str]] = {}
        for (name, _, _), workload in zip(self._parts, self._workloads, strict=True):
            work = workload.rows[0].x[workload.rows[0].weights > 0]
            constants = [self.value] if self.current is None else [self.value, self.current]
            if not all(work.min() < constant <= work.max() for constant in constants):
                span = f"{format_size(work.min())} to {format_size(work.max())}"
                ranges.setdefault(span, []).append(name)
        return notes + [
            f"Only work from {s} was measured on {join_words(n)}." for s, n in ranges.items()
        ]

    def _difference(self) -> str:
        """Why the value is not the crossover."""
        if self._parts[1:]:
            return "One threshold must serve every result, so it need not be the crossover of any."
        crossovers = self._parts[0].found.crossovers(self.below, self.above)
        cuts = [self.value] if 0 < self.value < math.inf else []
        if cuts and not crossovers:
            return "No crossover is shown, so this value is only the best fit to these timings."
        return "" if self._bounds else difference(cuts, crossovers)

    def _to_reproduce(self) -> list[str]:
        result = self._parts[0].found
        work = ", work=work" if has_own_work(result) else ""
        current = 'float("inf")' if self.current == math.inf else repr(self.current)
        more = "" if self._tolerance == TOLERANCE else f", tolerance={self._tolerance}"
        more += ", weights=weights" * (self._weights is not None)
        code = without_home(
            "import perfkit as pk\n\n"
            f"sizes = {result.n_range.tolist()}\n"
            f"result = pk.sweep(kernels, sizes, setup{work}, processes=8)\n"
            'result.save("run.json")  # for several machines, pass a list of pk.load(...) below\n'
            f"best = pk.best_threshold(result, current={current}, "
            f"below={self.below!r}, above={self.above!r}{more})\n"
            "print(best.to_markdown())"
        )
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
        return [
            "To reproduce, run this with your `kernels` and `setup` on each machine:",
            f"{fence}python\n{code}\n{fence}",
        ]


def _shown(threshold: float) -> str:
    return {0: "always", math.inf: "never"}.get(threshold) or format_size(threshold)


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
