"""A worker for each version. Both are alive at once, and only one runs at a time."""

import json
import os
import random
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from perfkit._diff import lending, views
from perfkit._diff.benchmark import Benchmark
from perfkit._diff.versions import Version, naming
from perfkit._measure.suites.entries import Entry
from perfkit._measure.workers.worker import STARTUP_S, Crash, Hang, Worker, varied_environment

BEFORE, AFTER = SIDES = (0, 1)

_STARTUP = str(Path(__file__).with_name("startup"))
_START = (
    "import sys; sys.version_info < (3, 11) and sys.exit('perfkit needs Python 3.11 or newer'); "
    "sys.path[:] = filter(None, sys.path); "
    "import runpy; runpy.run_path(sys.argv.pop(), run_name='__main__')"
)
# The other interpreter may lack the packages with which a sweep limits these pools.
_POOLS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "PERFKIT", "RAYON")


class SideFailed(Exception):
    def __init__(self, side: int, error: RuntimeError) -> None:
        how = {Hang: "hung: ", Crash: "crashed: "}.get(type(error), "")
        super().__init__(f"{how}{error}")
        self.is_fatal = isinstance(error, Crash)
        self.side, self.hung_s = side, error.seconds if isinstance(error, Hang) else 0.0


class Pair:
    """It starts when it is first asked, and again after `close` or a crash.

    A watched pair logs what it uses. A plain one has no seeds, and is only for `call_plainly`. One
    that is given what is `wanted` of a suite always holds just that.
    """

    def __init__(
        self,
        versions: Sequence[Version],
        benchmark: Benchmark,
        *,
        is_watched: bool = False,
        is_plain: bool = False,
        wanted: Sequence[Entry] = (),
    ) -> None:
        self.versions, self.benchmark = versions, benchmark
        self._is_watched, self._is_plain = is_watched, is_plain
        self._workers: dict[int, Worker] = {}
        self._core: int | None = None
        self._always, self._wanted = list(wanted), list(wanted)
        self._random = random.Random()  # a kernel's author may have seeded the global one

    def order(self) -> list[int]:
        return self._random.sample(SIDES, 2)

    def start(self, wanted: Sequence[Entry] = ()) -> list[Any]:
        """What each side's benchmark holds. They share a hash seed, which differs by pair.

        Of a suite, only the `wanted` benchmarks need be found from now on.
        """
        self.close()
        self._wanted = self._always or list(wanted) or self._wanted
        environment = varied_environment()
        if threads := self.benchmark.overrides.get("threads"):
            names = [f"{pool}_NUM_THREADS" for pool in _POOLS]
            names += ["POLARS_MAX_THREADS", "VECLIB_MAXIMUM_THREADS"]
            environment |= dict.fromkeys(names, str(threads))
        if hasattr(os, "sched_getaffinity"):
            self._core = self._random.choice(list(os.sched_getaffinity(0)))
        for side in self.order():
            with naming(self.versions[side]):
                self._workers[side] = self._started(side, environment)
        both = ThreadPoolExecutor(len(SIDES))  # a suite is imported only now
        try:
            return list(both.map(self._described, SIDES))
        except BaseException:
            self.close()
            raise
        finally:
            both.shutdown(wait=False)

    def require(self, wanted: Sequence[Entry]) -> None:
        """As `start`, unless the running workers will do."""
        if not (self._workers and all(entry in self._wanted for entry in wanted)):
            self.start(wanted)

    def ask(self, side: int, patience: float, method: str, *arguments: Any) -> Any:
        if not self._workers:
            self.start()
        try:
            return self._call(side, method, arguments, patience)
        except RuntimeError as error:
            if isinstance(error, Crash):
                self.close()
            raise SideFailed(side, error) from None

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _described(self, side: int) -> Any:
        with naming(self.versions[side]):
            wanted = list(map(tuple, self._wanted)) or None
            return self._call(side, "describe", (wanted,), STARTUP_S)

    def _call(self, side: int, method: str, arguments: tuple[Any, ...], patience: float) -> Any:
        worker, version = self._workers[side], self.versions[side]
        try:
            with worker.running():
                answer, cause = worker.call("ask", method, arguments, self._core, timeout=patience)
            if cause:
                raise RuntimeError(cause)
            return answer
        except RuntimeError as error:  # these folders will be gone when the user reads this
            for folder in (version.view, version.checkout):
                error.args = (str(error).replace(f"{folder}{os.sep}", ""),)
            raise

    def _started(self, side: int, environment: dict[str, str]) -> Worker:
        version, other, benchmark = self.versions[side], self.versions[1 - side], self.benchmark
        lent = {name: getattr(find_spec(name), "origin", "") for name in lending.LENT}
        file, folder, log, folders = str(benchmark.path), str(Path.cwd()), "", []
        if tree := version.tree:
            file, folder = (views.in_view(each, tree, version.view) for each in (file, folder))
            environment = views.variables_in_view(environment, tree, version.view)
            log = str(version.log) if self._is_watched else ""
            beside = tree if benchmark.suite else benchmark.path.parent
            folders = [tree, version.view, version.checkout, other.checkout, beside]
        if not version.python == other.python == sys.executable:
            environment = version.with_python(environment)
        environment = environment | {
            # Numba would keep the benchmark's compiled code beside it, for both sides to find.
            "NUMBA_CACHE_DIR": str(version.folder / "numba"),
            "PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, environment.get("PYTHONPATH")])),
            "_PERFKIT_SIDE": "\n".join(map(str, [lent["perfkit"], file, log, *folders])),
        }
        hosted = benchmark.as_hosted(file, version)
        settings = {
            "lent": lent,
            "fallback": {"asv_runner": getattr(find_spec("asv_runner"), "origin", "")},
            "folder": folder,
            "benchmark": [bool(benchmark.suite), self._is_plain, *hosted],
        }
        command = [version.python, "-c", _START, json.dumps(settings), lending.__file__]
        return Worker(environment, command)
