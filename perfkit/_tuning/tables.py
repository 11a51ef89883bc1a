"""What a search has timed, as results to show and as arrays to fit."""

import numpy as np

from perfkit._machine.facts import this_machine
from perfkit._results import Result, Samples
from perfkit._results.choosing.choices import timings_of
from perfkit._rules.timings import Timings, measured
from perfkit._tuning.problem import Point
from perfkit._tuning.search import Search


def rivals_of(search: Search) -> list[int]:
    return sorted({0, *search.finalists()} - search.trials.banned)


def finalists_timings(search: Search) -> list[tuple[Point, Result, Timings]]:
    """For each y, or once: the finalists at the sizes where any was timed."""
    trials, rivals, rows = search.trials, rivals_of(search), []
    choices = [trials.choices[k] for k in rivals]
    cells = {p: [trials.cell(k, p) for k in rivals] for p in sorted(search.points)}
    for y in sorted({point[1:] for point in cells}):
        if not (points := [p for p in cells if p[1:] == y and _counts(search, p, cells[p])]):
            continue
        numbers = [np.array(axis) for axis in zip(*map(trials.features, points), strict=True)]
        if len(points) > 1 and not np.ptp(numbers[0]):
            raise ValueError(
                f"size_of gives {numbers[0][0]} at every size of n_range, so no rule can part them"
            )
        result = Result(
            list(map(str, choices)),
            [point[0] for point in points],
            zip(*(cells[point] for point in points), strict=True),
            work=numbers[0],
            xlabel=search.trials.problem.xlabel or None,
            title=search.trials.problem.name,
            machine=this_machine(trials.trust.libraries),
        )
        timings = timings_of(result, result.labels)
        # Where candidates failed and none was timed, only the default can be trusted.
        logs, lost = timings.logs, np.isnan(timings.logs).all(axis=0)
        logs[rivals.index(0), lost] = 0
        timings = measured(choices, timings.x, logs, timings.doubts, timings.errors)
        rows.append((y, result, timings._replace(y=numbers[1] if y else None)))
    return rows


def _counts(search: Search, point: Point, cells: list[Samples]) -> bool:
    """Where an added size's first round was cut short, the others would seem to fail."""
    has_failures = any(who is not None and where == point for who, where in search.trials.dropped)
    return has_failures or sum(map(bool, cells)) > (point not in search.given)
