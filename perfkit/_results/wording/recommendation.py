"""The recommended thresholds in words, and why they are not the crossovers."""

import math
from collections.abc import Iterable
from contextlib import suppress

from perfkit._results.choosing.choices import fitted, has_own_work
from perfkit._results.result import Result
from perfkit._results.stats.crossovers import Crossover
from perfkit._results.warning import unfit
from perfkit._results.wording.units import format_size, join_words
from perfkit._rules.rule import Rule, leaves, tested

_MOST_BRANCHES = 6  # that a sentence spells out


def advice(result: Result) -> str:
    """Empty where there is no crossover, or the timings support no advice."""
    if result.crossovers() and not (result.interrupted or unfit(result.warnings, result.labels)):
        with suppress(ValueError):  # no rule fits; `export` and `dispatcher` say why
            rule = fitted(result, result.labels)
            words = in_words(rule, "work " if has_own_work(result) else "")
            why = difference([start for start, _ in rule[1:]], result.crossovers())
            return f"Recommended: {words}. {why}".rstrip()
    return ""


def in_words(rule: Rule, unit: str = "") -> str:
    """`unit` stands before each threshold."""
    (_, first), *later = rule.branches
    if tested(rule) - {"x", "work"} or len(later) >= _MOST_BRANCHES:
        return f"a rule with {len(leaves(rule))} branches"
    starts = [f"{unit}{format_size(start)}" for start, _ in later]
    if len(later) == 1:
        return f"'{first}' below {starts[0]} and '{later[0][1]}' from there on"
    steps = [f"'{to}' from {start}" for start, (_, to) in zip(starts, later, strict=True)]
    return f"'{first}', then {join_words(steps)}" if steps else f"'{first}' at every size"


def rule_lines(rule: Rule) -> list[list[str]]:
    """A condition and a choice for each way through the rule."""
    lines, ends = [], [start for start, _ in rule[1:]] + [math.inf]
    for (start, to), end in zip(rule.branches, ends, strict=True):
        lower = f"{format_size(start)} <= " if start > -math.inf else ""
        upper = f" < {format_size(end)}" if end < math.inf else ""
        where = f"{lower}{rule.on}{upper}" if lower or upper else "always"
        inner = rule_lines(to) if isinstance(to, Rule) else [["", str(to)]]
        lines += [[" and ".join(filter(None, [where, own])), choice] for own, choice in inner]
    return lines


def as_conditions(rule: Rule) -> str:
    """Every branch, as in "'fft' where 200 <= y and 1,000 <= x, and otherwise 'direct'"."""
    ways: dict[str, list[str]] = {}
    for where, choice in rule_lines(rule):
        ways.setdefault(choice, []).append(where)
    *tested_for, last = sorted(ways, key=lambda choice: len(ways[choice]))
    parts = [f"'{choice}' where {', or '.join(ways[choice])}" for choice in tested_for]
    return "; ".join(parts) + f", and otherwise '{last}'" if parts else f"'{last}' at every size"


def called(rule: Rule) -> str:
    return {"default": "the defaults", "set": "your rule"}.get(
        rule.source, f"the {rule.source} rule"
    )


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
