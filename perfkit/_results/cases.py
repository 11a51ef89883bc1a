"""The same kernels on several kinds of input."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

from perfkit._machine.services import serve
from perfkit._results.explaining.cliffs import summary
from perfkit._results.result import Result
from perfkit._results.shown import Shown
from perfkit._results.warning import ResultWarning, distrust, reworded
from perfkit._results.wording.units import format_size, join_words

MOST_CASES = 12
_MOST_IN_VERDICT = 4


@dataclass(frozen=True)
class Disagreement:
    """From size `low` to `high`, the winner of one case clearly loses in another.

    Attributes:
        winners: The label of the fastest kernel, for each case that takes a side.
    """

    low: float
    high: float
    winners: Mapping[str, str]

    def __str__(self) -> str:
        low, high = format_size(self.low), format_size(self.high)
        cases: dict[str, list[str]] = {}
        for case, label in self.winners.items():
            cases.setdefault(label, []).append(f"'{case}'")
        wins = [f"'{label}' is fastest for {join_words(names)}" for label, names in cases.items()]
        return f"{f'From {low} to {high}' if low != high else f'At {low}'}, {'; '.join(wins)}."


class Cases(Shown, Mapping[str, Result]):
    """A result for each kind of input, as `cases["sorted"]`. `sweep(cases=...)` returns it."""

    _kind = "cases"

    title: str

    def __init__(self, results: Mapping[str, Result], title: str | None = None) -> None:
        if not isinstance(results, Mapping) or not all(
            isinstance(r, Result) for r in results.values()
        ):
            raise TypeError("Cases takes a dict from the name of each case to its Result")
        self._results = dict(zip(checked_names(results), results.values(), strict=True))
        self.title = str(title or "")

    def __getitem__(self, case: str) -> Result:
        if str(case) not in self._results:
            raise KeyError(f"there is no case {case!r}; the cases are {list(self)}")
        return self._results[str(case)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def labels(self) -> tuple[str, ...]:
        """The kernels' names."""
        return tuple(dict.fromkeys(label for each in self.values() for label in each.labels))

    @property
    def interrupted(self) -> bool:
        """Whether the sweep was stopped, so that cases may be missing or only begun."""
        return any(each.interrupted for each in self.values())

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Those of all cases. One that not all share names its cases."""
        cases: dict[ResultWarning, list[str]] = {}
        for case, result in self.items():
            for warning in result.warnings:
                cases.setdefault(warning, []).append(f"'{case}'")
        return tuple(
            warning
            if len(names) == len(self)
            else reworded(warning, f"For {join_words(names)}: {warning}")
            for warning, names in cases.items()
        )

    @cached_property
    def verdict(self) -> str:
        """Where the cases disagree about the winner, and then a line for each."""
        lines = [" ".join(self._opening)]
        for case, each in self.items():
            cliffs = summary(each.cliffs(), each.crossovers())
            lines.append(" ".join([f"For '{case}':", each._findings, *cliffs]))
        return "\n".join(filter(None, [*lines, *self._scope]))

    def plot(self, **options: Any) -> list[Any]:
        """Draw a panel for each case, on shared scales, and return their matplotlib Axes."""
        return list(serve("plot cases", self, **options))

    def disagreements(self) -> list[Disagreement]:
        """The stretches of sizes in which the kind of input decides the winner, beyond doubt."""
        sizes = sorted({n for each in self.values() for n in each.n_range.tolist()})
        found: list[Disagreement] = []
        crossovers = {case: each.crossovers() for case, each in self.items()}
        for size in sizes:
            if not (winners := self._opposed_winners(size)):
                continue
            last = found[-1] if found else Disagreement(size, size, {})
            both = {**last.winners, **winners}
            # A size that is too noisy to show it does not end a stretch, but a crossover does.
            has_changed = any(last.low < c.size <= size for case in both for c in crossovers[case])
            if has_changed or not last.winners.items() <= both.items():
                found.append(Disagreement(size, size, winners))
            else:
                found[-1:] = [Disagreement(last.low, size, {c: both[c] for c in self if c in both})]
        return found

    def __repr__(self) -> str:
        tables = [f"{case}\n{result.table()!r}\n" for case, result in self.items()]
        return self._printed("\n".join(tables))

    @property
    def _opening(self) -> list[str]:
        return [*distrust(self.warnings, self.labels), *self._agreement()]

    @property
    def _scope(self) -> list[str]:
        """That of the case with the fewest processes."""
        timed = [each for each in self.values() if each._scope]
        return min(timed, key=lambda each: len(each.processes))._scope if timed else []

    def _agreement(self) -> list[str]:
        if len(self) < 2 or len(self.labels) < 2:
            return []
        rivals = (each._ranking.by_size.values() for each in self.values())
        if sum(any(len(ran) > 1 for ran in sizes) for sizes in rivals) < 2:
            return ["The cases cannot be compared, since fewer than two of them timed two kernels."]
        if not (found := self.disagreements()):
            return ["The cases were not seen to disagree about the winner."]
        sentences = [
            "The winner depends on the kind of input.",
            *map(str, found[:_MOST_IN_VERDICT]),
        ]
        if len(found) > _MOST_IN_VERDICT:
            sentences.append(f"disagreements() lists all {len(found)} such stretches.")
        return sentences

    def _opposed_winners(self, size: float) -> dict[str, str]:
        wins = {case: win for case, each in self.items() if (win := _win_at(each, size))}
        opposed = {
            a
            for a, b in permutations(wins, 2)
            if wins[a][0] in wins[b][1] and wins[b][0] in wins[a][1]
        }
        return {case: winner for case, (winner, _) in wins.items() if case in opposed}


def checked_names(cases: Mapping[Any, object]) -> list[str]:
    names = list(map(str, cases))
    if not 1 <= len(names) <= MOST_CASES:
        raise ValueError(f"there must be 1 to {MOST_CASES} cases, got {len(names)}")
    if "" in names or len(set(names)) < len(names):
        raise ValueError(f"each case needs a name of its own, got {names}")
    return names


def _win_at(result: Result, size: float) -> tuple[str, set[str]] | None:
    """The fastest kernel and those that it clearly beats. Between two sizes, at both of them."""
    sizes, ranking = result.n_range.tolist(), result._ranking
    place = bisect_left(sizes, size)
    indices = [place] if size in sizes else [place - 1, place]
    if not all(index in ranking.by_size for index in indices):
        return None
    winner, *rivals = ranking.by_size[indices[0]]
    beaten = [k for k in rivals if all(ranking.outcome(winner, k, i) == "faster" for i in indices)]
    return result.labels[winner], {result.labels[kernel] for kernel in beaten}
