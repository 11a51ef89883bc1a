"""How text for other people names results and quotes their warnings: without any host."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from perfkit._machine.facts import Machine
from perfkit._machine.privacy import anonymous, listed_hosts, names_host
from perfkit._results.warning import ResultWarning, reworded

if TYPE_CHECKING:
    from perfkit._results.cases import Cases
    from perfkit._results.map import Map
    from perfkit._results.result import Result


def shared_warnings(found: "Result | Map | Cases", machine: Machine) -> list[ResultWarning]:
    hosts = [machine.host, *listed_hosts(found.warnings)]
    return [reworded(each, anonymous(each, hosts, found.labels)) for each in found.warnings]


def distinct_names(results: Sequence["Result"]) -> list[str]:
    """The first fact that differs for all of them. Machines are numbered in order."""
    if len(results) == 1:
        return [", ".join(filter(None, [str(results[0].machine), results[0].title]))]
    machines = [(result.machine.host, result.machine.cpu) for result in results]
    known = list(dict.fromkeys(machines))
    where = [f"machine {known.index(each) + 1}" if known[1:] else "" for each in machines]
    threads = [f"threads={n}" if (n := result.machine.threads) else "" for result in results]
    choices = (
        [result.title for result in results],
        where,
        [f"{own} {count}".strip() for own, count in zip(where, threads, strict=True)],
        [f"{own} run {place}".strip() for place, own in enumerate(where, 1)],
    )
    return next(names for names in choices if all(names) and len(set(names)) == len(names))


def by_name(results: Sequence["Result"], keys: Iterable[object] = ()) -> dict[str, "Result"]:
    """By a dict's keys, but for those that name their result's host, as a fleet's do."""
    names = distinct_names(results)
    for place, key in enumerate(map(str, keys)):
        if not names_host(key, results[place].machine.host):
            names[place] = key
    return {
        f"{name} ({place + 1})" if names.count(name) > 1 else name: results[place]
        for place, name in enumerate(names)
    }
