"""What to do, in a sentence, from the same fit that `dispatcher` and `export` use."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain

from perfkit._results.cases import Cases
from perfkit._results.choosing.choices import fitted, has_own_work
from perfkit._results.choosing.constant import best_threshold
from perfkit._results.choosing.regret import in_work
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.stats.interval import equal_limit
from perfkit._results.stats.ranking import Ranking
from perfkit._results.warning import unfit
from perfkit._results.wording import map_verdict
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.recommendation import difference, in_words
from perfkit._results.wording.scope import ONE_PROCESS
from perfkit._results.wording.units import format_percent, format_size, format_speed
from perfkit._results.wording.verdict import NO_SPREAD, alone, open_by_load, quoted
from perfkit._rules.rule import Rule

_PART = "Cannot tell, since only a part was measured; measure again to the end."
_LONGER = "measure for longer, or on a quieter machine"
_LOAD = "other programs were using the cores that threads needed"
_MOST_NAMED = 3


def answer_of(found: Result | Map | Cases) -> Answer:
    if isinstance(found, Map):
        return Answer(_for_map(found), [found.verdict], found.warnings)
    if isinstance(found, Cases):
        is_opposed = found.disagreements() and not unfit(found.warnings, found.labels)
        lead = " ".join(found._agreement()[:2]) if is_opposed else for_all(found, "case")
        return Answer(lead, found.verdict.splitlines(), found.warnings)
    rule = _rule(found)
    cuts = difference([start for start, _ in rule[1:]], found.crossovers()) if rule else ""
    return Answer(lead_for(found, rule), [found.verdict, cuts], found.warnings)


def for_all(results: Mapping[str, Result], each: str) -> str:
    """One rule, where the kernels take the same order in all of them."""
    rules = [_rule(result) for result in results.values()]
    leads = list(map(lead_for, results.values(), rules))
    if len(set(leads)) == 1:
        return leads[0]
    for name, lead in zip(results, leads, strict=True):
        if lead.startswith("Cannot tell"):
            return f"For '{name}': {lead}"
    orders = {tuple(label for _, label in rule or ()) for rule in rules}
    if len(orders) == 1 and len(order := min(orders)) in (1, 2):
        with suppress(ValueError):  # no one threshold avoids every failure
            steps = [(0.0, order[0])]
            if order[1:]:
                best = best_threshold(results, below=order[0], above=order[1])
                steps = [*steps, (best.value, order[1])][best.value == 0 :]
            rule = in_words(Rule(steps, on="x"), _unit(next(iter(results.values()))))
            return _use(f"{rule}, for every {each}", order[1:] and _is_provisional(results))
    return f"No one rule was found for every {each}, so choose for each; the details say how."


def lead_for(result: Result, rule: Rule | None) -> str:
    """`rule` was fitted to it, if one could be."""
    causes = unfit(result.warnings, result.labels)
    kept = [k for k, label in enumerate(result.labels) if label not in causes]
    left_out = [f"'{label}' is left out, since {cause}" for label, cause in causes.items()][:1]
    if result.interrupted:
        return _PART
    if left_out and len(kept) < 2:
        return f"Cannot tell which to use: {left_out[0]}."
    ranking = result._ranking.among(kept) if causes else result._ranking
    if not any(ranked[1:] for ranked in ranking.by_size.values()):
        return alone(ranking, result.labels, result.n_range.tolist())
    if rule is None:
        return "No rule avoids every size at which a kernel failed; the details say which ran."
    notes = [f"{each}." for each in left_out] or [NO_SPREAD] * (not ranking.has_spread)
    return " ".join([_recommendation(result, ranking, rule), *notes])


def _rule(result: Result) -> Rule | None:
    causes = unfit(result.warnings, result.labels)
    with suppress(ValueError):  # `export` and `dispatcher` say why
        if not result.interrupted and (kept := [k for k in result.labels if k not in causes]):
            return fitted(result, kept)
    return None


def _recommendation(result: Result, ranking: Ranking, rule: Rule) -> str:
    labels, sizes = result.labels, result.n_range.tolist()
    words = in_words(rule, _unit(result)) if sizes[1:] else f"'{rule[0][1]}'"
    # Load only slows threads down, so it casts no doubt where they are chosen all the same.
    if any(labels[k] != rule.choose(result.work[i].item()) for k, i in open_by_load(ranking)):
        return f"Cannot tell for sure, since {_LOAD}; until you measure again, use {words}."
    if rule[1:]:
        crossovers = result.crossovers(*(label for _, label in rule)) if len(rule) == 2 else []
        if len(crossovers) == 1 and crossovers[0].has_spread:
            low, high = map(format_size, in_work(result, crossovers[0])[2:])
            words += f" (they cross at {low} to {high}, 95% interval)"
        return _use(words, _is_provisional({"": result}))
    chosen = labels.index(rule[0][1])
    compared = {k for ranked in ranking.by_size.values() for k in ranked} - {chosen}
    if level := sorted(compared.difference(*ranking.beaten.values())):
        return _for_level(ranking, labels, [chosen, *level], len(level) < len(compared))
    if any(chosen in beaten for beaten in ranking.beaten.values()):
        return f"Use {words}: another is faster at some, but not by enough to pay for a threshold."
    leads = (
        min(ranking.lead(chosen, k, [index]) for k in ranked if k != chosen)
        for index, ranked in ranking.by_size.items()
        if ranked[1:]
    )
    most = math.exp(max((lead for lead in leads if lead < math.inf), default=0))
    if most <= math.exp(ranking.band):
        return f"Use {words}: each other one is clearly slower somewhere."
    other = "the next best" if len(compared) > 1 else f"'{labels[min(compared)]}'"
    return f"Use {words}: it {format_speed(most, other, 'up to ' * bool(sizes[1:]))}."


def _for_level(ranking: Ranking, labels: Sequence[str], level: list[int], others_lose: bool) -> str:
    """None of these is clearly slower than another anywhere."""
    names = quoted(labels, level, "or")
    if len(level) > _MOST_NAMED:
        names = f"'{labels[level[0]]}' or one of {len(level) - 1} others"
    if ranking.tie(level, ranking.by_size):
        return f"Use {names}: they differ by less than {format_percent(equal_limit(ranking.band))}."
    if others_lose:
        return f"Use {names}, which beat the rest; to tell them apart, {_LONGER}."
    return f"Cannot tell whether {names} is faster; {_LONGER}."


def _for_map(found: Map) -> str:
    if found.interrupted:
        return _PART
    for label, cause in unfit(found.warnings, found.labels).items():
        return f"Cannot tell which to use: '{label}' is left out, since {cause}."
    loaded = [any(cell._lacked_cores for cell in chain(*row.samples)) for row in found.slices]
    if 2 * sum(loaded) > len(loaded):
        return f"Cannot tell, since {_LOAD}; measure again when those are free."
    return map_verdict.lead(found._map_winners, found._borders, found.xlabel, found.ylabel)


def _use(rule: str, is_provisional: object) -> str:
    return (
        f"Provisionally, use {rule}; confirm it with processes=8."
        if is_provisional
        else f"Use {rule}."
    )


def _is_provisional(results: Mapping[str, Result]) -> bool:
    return any(ONE_PROCESS in result._scope for result in results.values())


def _unit(result: Result) -> str:
    return "work " if has_own_work(result) else ""
