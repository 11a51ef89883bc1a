"""The description of a machine that travels with results and rules."""

import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from perfkit._machine.cpu import cpu_name, reported_caches, usable_cores
from perfkit._machine.threads import format_threads, get_num_threads

_LIBRARIES = ("numpy", "scipy", "numba", "numexpr", "torch", "onednn-cpu-gomp")


@dataclass(frozen=True)
class Machine:
    """Where something was measured. An empty or zero field is unknown.

    It has a `host`, which it does not print, a `cpu`, a `system`, the usable `cores`, perfkit's
    `threads`, the bytes of the `caches`, and the `versions` of the libraries that the kernels used.
    """

    host: str = ""
    cpu: str = ""
    cores: int = 0
    threads: int = 0
    system: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    caches: tuple[int, ...] = ()  # the bytes of one data cache of each level

    def __str__(self) -> str:
        """Without the host, since this goes into text that is published."""
        threads = format_threads(self.threads) if self.threads else ""
        return ", ".join(filter(None, [self.cpu, threads])) or "unknown machine"


def this_machine(used: Mapping[str, str] | None = None) -> Machine:
    """With the libraries that kernels `used`, or else those that perfkit itself can use."""
    if used is None:
        used = {name: installed_version(name) for name in _LIBRARIES}
    versions = {"python": platform.python_version(), "perfkit": installed_version("perfkit")}
    versions |= sorted(used.items())
    return Machine(
        host=platform.node(),
        cpu=cpu_name(),
        cores=usable_cores(),
        threads=get_num_threads(),
        system=f"{platform.system()} {platform.machine()}",
        versions={name: version for name, version in versions.items() if version},
        caches=reported_caches(),
    )


def is_this_machine(machine: Machine) -> bool:
    here = platform.node(), cpu_name(), usable_cores()
    return (machine.host, machine.cpu, machine.cores) == here


def with_versions(machine: Machine, others: Iterable[Machine]) -> Machine:
    """For a whole, whose parts may each have used other libraries."""
    versions = {name: v for each in (machine, *others) for name, v in each.versions.items()}
    return replace(machine, versions=versions)


def in_full(machine: Machine) -> str:
    versions = map(" ".join, machine.versions.items())
    return ", ".join(filter(None, [str(machine), machine.system, *versions]))


@cache
def installed_version(distribution: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return ""
