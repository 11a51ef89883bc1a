"""In a side's worker: what the parent may ask of a benchmark of either kind.

Only plain data goes back, since the parent must not import the code under test.
"""

import inspect
import math
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

from perfkit._diff import sharing
from perfkit._diff.hosted_kernels import HostedKernels
from perfkit._diff.hosted_suite import HostedSuite
from perfkit._measure.sampling.trust import describe_error
from perfkit._measure.timing.bench import Failure, users_code
from perfkit._measure.workers.serving import Detour

_OURS = ("_lent_", "sitecustomize")


class Host:
    def __init__(self, is_suite: bool, is_plain: bool, *arguments: Any) -> None:
        self._error = ""
        self._cores: set[int] = set()
        try:
            if not is_plain:
                sharing.seed()
            self._hosted: Any = (HostedSuite if is_suite else HostedKernels)(*arguments)
        except Exception as error:
            self._error = str(error).partition("\n")[0] or type(error).__name__

    def ask(self, method: str, arguments: tuple[Any, ...], core: int | None) -> tuple[Any, str]:
        """The answer, or else the error as text: a library may have changed how errors pickle.

        Both sides wait on one core, so their turns start there. The code runs unpinned.
        """
        if self._cores:
            os.sched_setaffinity(0, self._cores)
            self._cores = set()
        if self._error:
            return None, self._error
        try:
            with users_code():
                owner = self if hasattr(self, method) else self._hosted
                return getattr(owner, method)(*arguments), ""
        except Failure as failure:
            return None, describe_error(failure.error)
        except Detour:
            core = None
            raise
        finally:
            if core is not None:
                self._cores = os.sched_getaffinity(0)
                os.sched_setaffinity(0, {core})

    def time(self, count: int) -> list[tuple[Any, ...]]:
        return list(map(tuple, self._hosted.bench.time(0, count, math.inf).batches))

    def trace(self) -> list[tuple[Any, ...]]:
        found = self._hosted.bench.trace(0, False)
        return [(list(map(tuple, path)), tuple(counts)) for path, counts in found.items()]

    def origins(self, with_versions: bool) -> dict[str, Any]:
        """The file of each module that is neither Python's nor lent."""
        files, maps = {}, Path("/proc/self/maps")  # Linux lists the linked libraries there
        for name, module in list(sys.modules.items()):
            # Any other way of asking would wake a lazy module.
            spec = inspect.getattr_static(module, "__spec__", None)
            top = name.partition(".")[0]
            is_own = top not in sys.stdlib_module_names and not top.startswith(_OURS)
            if is_own and getattr(spec, "name", "") == name and getattr(spec, "has_location", 0):
                files[name] = os.path.realpath(getattr(spec, "origin", ""))
        return {
            "files": files,
            "mapped": re.findall(r" (/.*)", os.fsdecode(maps.read_bytes()))
            if maps.exists()
            else [],
            "versions": _versions({name.partition(".")[0] for name in files})
            if with_versions
            else {},
            "python": platform.python_version(),
            "used": {"python": platform.python_version(), **self._hosted.used},
            "prefix": os.path.realpath(sys.prefix),
        }


def _versions(packages: set[str]) -> dict[str, str]:
    from importlib import metadata

    owners = metadata.packages_distributions()
    return {name: metadata.version(owners[name][0]) for name in packages & owners.keys()}
