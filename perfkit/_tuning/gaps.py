"""Warnings about what a search could not do."""

import numpy as np

from perfkit._results import ResultWarning
from perfkit._results.wording.units import format_sizes
from perfkit._rules.rule import Rule
from perfkit._tuning.problem import as_size
from perfkit._tuning.search import Search


def gaps(search: Search, proposal: Rule | None, interrupted: bool) -> list[ResultWarning]:
    unchecked = _unchecked(search, proposal) if proposal else []
    return _shortfalls(search, interrupted) + _untried(search) + unchecked


def _unchecked(search: Search, rule: Rule) -> list[ResultWarning]:
    trials, sizes = search.trials, []
    for point in search.given:
        if not np.isnan(trials.seconds(point)).all():
            chosen = trials.choices.index(rule.choice(*trials.features(point) or ()))
            if chosen and chosen not in trials.agreed[point]:
                sizes.append(as_size(point))
    text = "At {}, the defaults were too slow or failed, so no answer was compared with theirs."
    return (
        [ResultWarning(text.format(format_sizes(sizes)), "unchecked", sizes=sizes)] if sizes else []
    )


def _untried(search: Search) -> list[ResultWarning]:
    """A variant that is far behind at small sizes may still win at large ones."""
    trials, found = search.trials, []
    reached = [p for p in search.given if not np.isnan(trials.seconds(p)).all()]
    for name in list(dict.fromkeys(choice.name for choice in trials.choices))[1:]:
        own = [k for k, choice in enumerate(trials.choices) if choice.name == name]
        sizes = [
            as_size(p)
            for p in reached
            if np.isnan(trials.seconds(p)[own]).all() and any(trials.may_run(k, p) for k in own)
        ]
        if sizes:
            text = f"'{name}' seemed too slow for the budget at {format_sizes(sizes)}."
            found.append(ResultWarning(text, "too slow", [name], sizes))
    return found


def _shortfalls(search: Search, interrupted: bool) -> list[ResultWarning]:
    if interrupted:
        return [ResultWarning("Interrupted. The report holds what was known.", "interrupted")]
    timed = search.trials.table.points()
    failed = {point for _, point in search.trials.dropped}
    left = [as_size(p) for p in search.given if p not in timed | failed]
    if not left:
        return []
    text = f"The budget did not reach {format_sizes(left)}, so the nearest choice holds there."
    return [ResultWarning(text, "budget", sizes=left)]
