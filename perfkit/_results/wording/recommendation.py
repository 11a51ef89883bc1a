"""The recommended thresholds in words, and why they are not the crossovers."""

from collections.abc import Iterable
from contextlib import suppress

from perfkit._results.choosing.choices import fitted, has_own_work
from perfkit._results.result import Result
from perfkit._results.stats.crossovers import Crossover
from perfkit._results.warning import unfit
from perfkit._results.wording.units import format_size, join_words
from perfkit._rules.rule import Rule


def advice(result: Result, explains: bool = True) -> str:
    """Empty where there is no crossover, or the timings support no advice."""
    if result.crossovers() and not (result.interrupted or unfit(result.warnings, result.labels)):
        with suppress(ValueError):  # no rule fits; `export` and `dispatcher` say why
            rule = fitted(result, result.labels)
            crossovers = result.crossovers() if explains else []
            return recommend(rule, crossovers, "work " if has_own_work(result) else "")
    return ""


def recommend(rule: Rule, crossovers: Iterable[Crossover], unit: str = "") -> str:
    first, *later = rule.branches
    steps = [f"'{to}' from {unit}{format_size(start)}" for start, to in later]
    text = f"'{first[1]}', then {join_words(steps)}" if steps else f"always '{first[1]}'"
    return f"Recommended: {text}. {difference([s for s, _ in later], crossovers)}".rstrip()


def difference(thresholds: Iterable[float], crossovers: Iterable[Crossover]) -> str:
    """One sentence, or none if the two read the same."""
    cuts = {format_size(each) for each in thresholds}
    crossings = {format_size(each.work) for each in crossovers}
    if cuts == crossings or not crossings:
        return ""
    if not cuts:
        return "A threshold at the crossover is not shown to save enough to be worth a branch."
    left_out = (
        ", and a crossover that saves too little gets none" if len(cuts) < len(crossings) else ""
    )
    return (
        "A threshold differs from its crossover because it is fitted to lose the least over all "
        f"sizes and then rounded{left_out}."
    )
