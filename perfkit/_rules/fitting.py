"""From measured times to a rule.

Regret is the time of the chosen implementation over that of the best, less one. The rule with the
least mean regret over all sizes is chosen, so one noisy size barely moves it.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from perfkit._machine.octaves import octave_widths
from perfkit._rules.rule import Rule

Floats = NDArray[np.float64]

# A step must save this much regret times octaves of work, or the simpler rule stands.
_STEP_PRICE = 0.12
_OTHER_LIBRARY_PRICE = 0.03  # per octave: within the noise, perfkit's own kernel stays
_NOT_MEASURED = 1e3


def regrets(times: Floats) -> Floats:
    """For implementations x sizes. One that was skipped at a size counts as very slow there."""
    ratios = times / np.fmin.reduce(times, axis=0)
    return np.where(np.isnan(ratios), _NOT_MEASURED, ratios - 1)


def regret_of(rule: Rule, impls: Sequence[str], work: Floats, times: Floats) -> Floats:
    chosen = [impls.index(rule.choose(amount)) for amount in work]
    return regrets(times)[chosen, np.arange(len(work))]


def mean_regret(rule: Rule, impls: Sequence[str], work: Floats, times: Floats) -> float:
    return float(np.average(regret_of(rule, impls, work, times), weights=octave_widths(work)))


def best_rule(impls: Sequence[str], work: Floats, times: Floats) -> Rule:
    """The cheapest path through the sizes, where each change of implementation has a price."""
    foreign = np.array([impl not in ("serial", "parallel") for impl in impls])
    costs = (regrets(times) + _OTHER_LIBRARY_PRICE * foreign[:, None]) * octave_widths(work)
    path = _cheapest_path(impls, costs)
    steps = {0: "serial" if "serial" in impls else impls[path[0]], int(work[0]): impls[path[0]]}
    for index, (before, after) in enumerate(pairwise(path)):
        if before != after:
            ratios = times[before, index : index + 2] / times[after, index : index + 2]
            steps[_crossing(work[index], work[index + 1], *np.log(ratios))] = impls[after]
    return Rule(sorted(steps.items()), "tuned")


def _cheapest_path(impls: Sequence[str], costs: Floats) -> list[int]:
    """Threads that pay at one size pay at a larger one too, unless a core was briefly away.

    So no path returns to the serial kernel: a state is an implementation, and whether the parallel
    one has had a turn.
    """
    # Below the smallest size nothing was measured, and there the serial kernel is the safe guess.
    best: dict[tuple[str, bool], tuple[float, list[int]]] = {("serial", False): (0, [])}
    for column in costs.T:
        earlier, best = best, {}
        for ((before, threaded), (total, path)), k in product(earlier.items(), range(len(impls))):
            state = (impls[k], threaded or impls[k] == "parallel")
            offer = (total + column[k] + _STEP_PRICE * (impls[k] != before), [*path, k])
            if state != ("serial", True):
                best[state] = min(offer, best.get(state, offer))
    return min(best.values())[1]


def _crossing(low: float, high: float, gap_low: float, gap_high: float) -> int:
    """Where the log ratio passes 0 between two amounts of work, to three digits."""
    share = gap_low / (gap_low - gap_high) if gap_low < 0 < gap_high else 0.5
    exact = math.ceil(max(low, 1) * (high / max(low, 1)) ** share)
    return int(min(max(round(exact, 3 - len(str(exact))), low + 1), high))
