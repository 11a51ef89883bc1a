"""The results that one choice must serve: one for each machine and case."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from perfkit._results.cases import Cases
from perfkit._results.choosing.choices import as_result
from perfkit._results.map import Map
from perfkit._results.wording.sharing import by_name


class Part(NamedTuple):
    name: str
    case: str  # empty without cases
    found: Any  # a Result or a Map


def parts_of(results: Any, takes_maps: bool = False) -> list[Part]:
    if isinstance(results, Cases):
        return [Part(case, case, result) for case, result in results.items()]
    several = isinstance(results, Iterable) and not isinstance(results, str)
    given = results.values() if isinstance(results, Mapping) else results if several else [results]
    kept = (Cases, Map) if takes_maps else Cases
    if not (each := [own if isinstance(own, kept) else as_result(own) for own in given]):
        raise ValueError("there must be at least one result")
    if len(each) == 1 and isinstance(each[0], Cases):
        return parts_of(each[0])
    firsts: list[Any] = [next(iter(o.values())) if isinstance(o, Cases) else o for o in each]
    names = by_name(firsts, results if isinstance(results, Mapping) else ())
    return [
        Part(", ".join(filter(None, [name, case])), case, found)
        for name, own in zip(names, each, strict=True)
        for case, found in (own.items() if isinstance(own, Cases) else [("", own)])
    ]
