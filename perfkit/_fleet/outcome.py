"""What a fleet returns: one outcome for each host."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import DTypeLike

from perfkit._machine.facts import in_full, with_versions
from perfkit._machine.privacy import anonymous
from perfkit._results import Result, ResultWarning
from perfkit._results.cases import Cases
from perfkit._results.map import Map
from perfkit._results.wording.sheet import Sheet

if TYPE_CHECKING:  # these load Numba, which a sweep does not need
    from perfkit._op_tuning.report import Tuning
    from perfkit._op_tuning.tuning import Op

T = TypeVar("T")


class ByHost(Mapping[str, T]):
    """A read-only mapping from each host's name to what was measured there."""

    def __init__(self, found: Mapping[str, T], lost: Mapping[str, str]) -> None:
        self._found, self._lost = dict(found), dict(lost)

    @property
    def lost(self) -> Mapping[str, str]:
        """Why each other host has nothing. A worker that never named its host is its address."""
        return MappingProxyType(self._lost)

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """The lost hosts, in words. Each result has its own warnings too."""
        return tuple(
            ResultWarning(f"No result from {host}: {why}", "lost host", cause=why)
            for host, why in self._lost.items()
        )

    def __getitem__(self, host: str) -> T:
        if host in self._lost and host not in self._found:
            raise KeyError(f"no result from {host}: {self._lost[host]}")
        return self._found[host]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __repr__(self) -> str:
        return repr(self._sheet())

    def _repr_html_(self) -> str:
        return self._sheet()._repr_html_()

    def _sheet(self) -> Sheet:
        """It numbers the hosts in order, as `best_threshold` does, since it may be published."""
        lines, notes = [["machine", "outcome"]], []
        if self._lost:
            notes.append(f"Hosts with no result: {len(self._lost)}. `.lost` says which, and why.")
        for number, found in enumerate(self._found.values(), 1):
            name = f"machine {number}"
            parts: list[Any] = found if isinstance(found, list) else [found]
            for part in parts:
                own = part.values() if isinstance(part, Cases) else [part]
                first, *others = (each.machine for each in own)
                lines += [[name, text] for text in _summary(part)]
                notes.append(f"{name.capitalize()}: {in_full(with_versions(first, others))}")
                labels = getattr(part, "labels", ())
                notes += [
                    f"Warning ({name}): {anonymous(each, [first.host], labels)}"
                    for each in part.warnings
                ]
        return Sheet(lines, notes)


class TuningByHost(ByHost["Tuning"]):
    """Each host's `Tuning`."""

    def results(self, op: "Op", dtype: DTypeLike = "float32") -> ByHost[Result]:
        """The timings behind one rule on each host, for `best_threshold` and `explore`."""
        from perfkit._ops.checks import name_of
        from perfkit._ops.registry import find_dtype, find_operation

        operation = find_operation(op)
        key = operation.name, name_of(find_dtype(operation, dtype))
        found = {
            host: row.result
            for host, tuning in self.items()
            for row in tuning.rows
            if (row.operation, row.dtype) == key
        }
        if not found:
            raise ValueError(f"{' '.join(key)} was not tuned on any host")
        missing = {host: f"{' '.join(key)} was not tuned" for host in self if host not in found}
        return ByHost(found, {**self.lost, **missing})


def _summary(found: "Result | Map | Cases | Tuning") -> list[str]:
    if isinstance(found, Map):
        return [f"a map of {', '.join(found.labels)}"]
    if isinstance(found, Result | Cases):
        return found.verdict.splitlines()
    return [f"{row.operation} {row.dtype}: {row.rule}" for row in found.rows]


def named_after(host: str, found: Any) -> Any:
    """`found`, with `host` as the name of every machine in it."""
    if isinstance(found, list):
        return [named_after(host, each) for each in found]
    if isinstance(found, Cases):
        return Cases({case: named_after(host, each) for case, each in found.items()}, found.title)
    inner: dict[str, Any] = {}
    if isinstance(found, Map):
        inner["slices"] = tuple(named_after(host, each) for each in found.slices)
    elif not isinstance(found, Result):  # a tuning
        inner["rows"] = tuple(replace(r, result=named_after(host, r.result)) for r in found.rows)
    return replace(found, machine=replace(found.machine, host=host), **inner)
