"""What the explorer is given, and the parts of it that are shown."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from perfkit._results import Result
from perfkit._results.cases import Cases
from perfkit._results.choosing.answering import answer_of, for_all
from perfkit._results.choosing.choices import as_result
from perfkit._results.map import Map
from perfkit._results.warning import reworded
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.sharing import by_name

MOST_RESULTS = 12


def named_results(data: Any) -> dict[str, Result]:
    """One or more sweeps, each under a name that tells it from the others."""
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise TypeError(f"explore takes a result, not a file name: pass pk.load({data!r})")
    several = isinstance(data, Iterable)
    given = list(data.values() if isinstance(data, Mapping) else data) if several else [data]
    if not 1 <= len(given) <= MOST_RESULTS:
        raise ValueError(f"explore takes 1 to {MOST_RESULTS} results, got {len(given)}")
    if any(isinstance(each, Map) for each in given):
        raise TypeError("explore takes one map at a time, not in a list")
    results = [as_result(each) for each in given]
    if isinstance(data, Mapping):
        return by_name(results, data)
    return by_name(results) if results[1:] else {results[0].title: results[0]}


def answer_for(results: Mapping[str, Result], map_: Map | None, are_cases: bool) -> Answer:
    """For the results in view. With a map, that is one slice of it."""
    if not results:
        return Answer("")
    if are_cases:
        return answer_of(Cases(results))
    name, first = next(iter(results.items()))
    if map_ is not None:
        lead, details, *_ = answer_of(first)
        return Answer(
            f"{name}: {lead}", [*details, f"The whole map: {map_.verdict}"], map_.warnings
        )
    if len(results) == 1:
        return answer_of(first)
    details = [f"{name}: {each.verdict}" for name, each in results.items()]
    warnings = [reworded(w, f"{name}: {w}") for name, r in results.items() for w in r.warnings]
    return Answer(for_all(results, "sweep"), details, warnings)


def only(result: Result, labels: Collection[str]) -> Result | None:
    """The result as if no other kernel had been timed; None if it has none of these."""
    rows = [k for k, label in enumerate(result.labels) if label in labels]
    if len(rows) in (0, len(result.labels)):
        return result if rows else None
    return replace(
        result,
        labels=tuple(result.labels[k] for k in rows),
        samples=tuple(result.samples[k] for k in rows),
        peak_bytes=None if result.peak_bytes is None else result.peak_bytes[rows],
    )


def map_of_only(map_: Map, labels: Collection[str]) -> Map:
    if set(map_.labels) <= set(labels):
        return map_
    return replace(map_, slices=tuple(part for row in map_.slices if (part := only(row, labels))))
