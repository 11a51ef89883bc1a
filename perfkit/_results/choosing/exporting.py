"""The source that a sweep or a map exports, with what it rests on in a comment."""

from collections.abc import Sequence

import numpy as np

from perfkit._machine.facts import in_full
from perfkit._results.choosing.answering import lead_for
from perfkit._results.choosing.choices import fitted, has_own_work, usable
from perfkit._results.choosing.regret import in_work, regret
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.warning import unfit
from perfkit._results.wording.answer import merged
from perfkit._results.wording.recommendation import difference
from perfkit._results.wording.sharing import shared_warnings
from perfkit._results.wording.units import format_limits, format_size
from perfkit._rules.export import source
from perfkit._rules.rule import Choice, Rule


def export(
    found: Result | Map,
    language: str,
    name: str,
    unit: str,
    max_branches: int | None,
    tolerance: float,
    indexed: Sequence[str] = (),
) -> str:
    """C counts among the `indexed` labels, where `found` shows only some kernels of a result."""
    labels, left_out = usable(found, found.labels)
    rule, machine = fitted(found, labels, max_branches, tolerance), found.machine
    notes = [
        found._answer.lead if isinstance(found, Map) else lead_for(found, rule),
        *(f"Warning: {warning}" for warning in merged(shared_warnings(found, machine))),
        "",
        *([f"Sweep: {found.title}"] if found.title else []),
        f"Machine: {in_full(machine)}",
        *(_about_map(found) if isinstance(found, Map) else _about_sweep(found, rule, unit)),
        *left_out,
        "Beyond what was measured, the outermost branches hold.",
        f"On these timings, {regret(found, rule.choose)!r}.",
        *found._scope,
    ]
    parameters = ["x", "y"] if isinstance(found, Map) else ["work"]
    return source(
        rule, list(map(Choice, indexed or found.labels)), language, name, parameters, notes
    )


def _about_sweep(result: Result, rule: Rule, unit: str) -> list[str]:
    least, most = format_size(result.work.min()), format_size(result.work.max())
    notes = [f"Unit of work: {unit or unit_of_work(result)}. Measured from {least} to {most}."]
    if unfit(result.warnings, result.labels):
        return notes  # the crossovers are not those of the rule
    for crossover in result.crossovers():
        _, above, low, high = in_work(result, crossover)
        limits = format_limits(low, high, crossover.has_spread)
        notes.append(f"Crossover to '{above}' at work {format_size(crossover.work)} ({limits}).")
    return notes + list(filter(None, [difference([s for s, _ in rule[1:]], result.crossovers())]))


def _about_map(map_: Map) -> list[str]:
    axes = (
        ("x", map_.xlabel, map_._map_winners.x_ends),
        ("y", map_.ylabel, map_._map_winners.y_ends),
    )
    return [
        f"{axis} is {label}, measured from {format_size(low)} to {format_size(high)}."
        for axis, label, (low, high) in axes
    ]


def unit_of_work(result: Result) -> str:
    size = result.xlabel or "the sweep's size n"
    if not has_own_work(result):
        return size
    n, work = result.n_range[-1].item(), result.work[-1].item()
    for power in (1, 2, 3) if n else ():
        factor = work / float(n) ** power
        if np.allclose(result.work, factor * result.n_range.astype(float) ** power, 1e-12, 0):
            formula = (f"{factor:.12g} * " if factor != 1 else "") + " * ".join("n" * power)
            return f"{formula}, where n is {result.xlabel or 'the size'}"
    return f"what the sweep's work= returns, such as {format_size(work)} where {size} is {n}"
