"""The explorer's threshold between two kernels: the best one, its check, and its source code."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from perfkit._machine.facts import in_full
from perfkit._results import Result
from perfkit._results.calls import Calls
from perfkit._results.choosing.choices import fitted
from perfkit._results.choosing.constant import best_threshold
from perfkit._results.choosing.constant_report import Threshold
from perfkit._results.choosing.exporting import unit_of_work
from perfkit._results.choosing.regret import describe, in_work, pair_timings, regret
from perfkit._results.warning import falsely_timed, require_right
from perfkit._results.wording.answer import merged
from perfkit._results.wording.sharing import shared_warnings
from perfkit._rules.export import comment, literal
from perfkit._rules.rule import Rule
from perfkit._widgets.scores import Scores

Pair = tuple[str, str]


def rule_of(pair: Pair, threshold: float) -> Rule:
    return Rule([(0, pair[0]), (threshold, pair[1])][threshold == 0 :], on="x")


def first_pair(shown: Mapping[str, Result], visible: Sequence[str]) -> tuple[str, str]:
    """The kernels on the two sides of the first crossover, or else the winner and another."""
    for result in shown.values():
        for crossover in result.crossovers():
            return crossover.below, crossover.above
    winner, first = visible[0], next(iter(shown.values()))
    with suppress(ValueError):  # nothing was timed
        winner = fitted(first, first.labels)[0][1]
    return winner, next(label for label in visible if label != winner)


def is_backward(results: Mapping[str, Result], pair: Pair) -> bool:
    """Whether the two cross only the other way round, so that no threshold could serve."""
    having = (result for result in results.values() if set(pair) <= set(result.labels))
    orders = {in_work(each, found)[:2] for each in having for found in each.crossovers(*pair)}
    return orders == {pair[::-1]}


def scores(results: Mapping[str, Result], pair: Pair, calls: Calls | None) -> dict[str, Scores]:
    """For each result in which both were timed."""
    found = {}
    for name, result in results.items():
        with suppress(ValueError):
            found[name] = Scores(result, [pair_timings(result, *pair)], calls)
    return found


def best(results: Mapping[str, Result], pair: Pair, calls: Calls | None) -> Threshold:
    having = [result for result in results.values() if set(pair) <= set(result.labels)]
    if not having:
        raise ValueError(f"no result has both {pair[0]!r} and {pair[1]!r}")
    if any(result.interrupted for result in having):
        raise ValueError("a part of a sweep supports no best threshold; sweep again")
    if untrue := falsely_timed([each for result in having for each in result.warnings], pair):
        raise ValueError(f"the times of {untrue[0]!r} may leave out the work")
    return best_threshold(having, below=pair[0], above=pair[1], weights=calls)


def confirmation(
    fresh: Mapping[str, Result], pair: Pair, threshold: float, calls: Calls | None
) -> str:
    """What timings that played no part in choosing the threshold say of it."""
    found = best_threshold(fresh, current=threshold, below=pair[0], above=pair[1], weights=calls)
    lead = {"keep": "Confirmed", "change": "Not confirmed", "undecided": "Timed"}[found.decision]
    count = min(len(each.processes) for each in fresh.values())
    return f"{lead} in {count} new processes. {found.answer}"


def _costs(results: Mapping[str, Result], threshold: float, below: str, above: str) -> list[str]:
    lines = [f"Run {describe(threshold, below, above)}."]
    for name, result in results.items():
        try:
            text = repr(regret(result, threshold, below=below, above=above)).rpartition(": ")[2]
        except ValueError as error:
            text = f"its cost is unknown, since {error}"
        lines.append(f"{name if len(results) > 1 else 'On these timings'}: {text}.")
    return lines


def source(
    results: Mapping[str, Result], threshold: float, below: str, above: str, language: str
) -> str:
    """The threshold as "python" or "c" that needs no perfkit."""
    require_right([each for result in results.values() for each in result.warnings], (below, above))
    machines = [f"Machine ({name})" if len(results) > 1 else "Machine" for name in results]
    # Python reads an encoding from the first two lines, so those hold no text of the user's.
    notes = ["A threshold, and its cost as measured by perfkit.", ""]
    warnings = (w for each in results.values() for w in shared_warnings(each, each.machine))
    notes += [
        *_costs(results, threshold, below, above),
        *(f"Warning: {warning}" for warning in merged(warnings)),
        "",
        *dict.fromkeys(f"Sweep: {each.title}" for each in results.values() if each.title),
        *(f"{m}: {in_full(r.machine)}" for m, r in zip(machines, results.values(), strict=True)),
    ]
    notes += [f"Unit of work: {u}." for u in dict.fromkeys(map(unit_of_work, results.values()))]
    notes += dict.fromkeys(sentence for each in results.values() for sentence in each._scope)
    lines, number = comment(language, notes), literal(threshold)
    if language == "python":
        lines += ["THRESHOLD = " + number.replace("inf", 'float("inf")'), "", ""]
        lines += ["def choose(work):", f"    return {above!a} if work >= THRESHOLD else {below!a}"]
    else:
        if threshold == math.inf:
            lines.append("#include <math.h>")
        lines += [f"#define THRESHOLD {number.replace('inf', 'INFINITY')}"]
    return "\n".join([*lines, ""])
