"""A worker for each version. Both are alive at once, and only one runs at a time."""

import json
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from perfkit._diff import lending, views
from perfkit._diff.versions import Version, naming
from perfkit._measure import benchmark_file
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


@dataclass(frozen=True)
class Benchmark:
    target: str
    settings: dict[str, Any]
    overrides: dict[str, Any]  # the survey adds to them


class SideFailed(Exception):
    def __init__(self, side: int, error: RuntimeError) -> None:
        how = {Hang: "hung: ", Crash: "crashed: "}.get(type(error), "")
        super().__init__(f"{how}{error}")
        self.side, self.hung_s = side, error.seconds if isinstance(error, Hang) else 0.0


class Pair:
    """It starts when it is first asked, and again after `close` or a crash.

    A watched pair logs what it uses. A plain one has no seeds, and is only for `call_plainly`.
    """

    def __init__(
        self,
        versions: Sequence[Version],
        benchmark: Benchmark,
        *,
        is_watched: bool = False,
        is_plain: bool = False,
    ) -> None:
        self.versions, self.benchmark = versions, benchmark
        self._is_watched, self._is_plain = is_watched, is_plain
        self._workers: dict[int, Worker] = {}
        self._core: int | None = None
        self._random = random.Random()  # a kernel's author may have seeded the global one

    def order(self) -> list[int]:
        return self._random.sample(SIDES, 2)

    def start(self) -> list[dict[str, Any]]:
        """What each side's benchmark holds. They share a hash seed, which differs by pair."""
        self.close()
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
        described = []
        for side in SIDES:
            with naming(self.versions[side]):
                described.append(self._call(side, "describe", (), STARTUP_S))
        return described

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

    def _call(self, side: int, method: str, arguments: tuple[Any, ...], patience: float) -> Any:
        worker, version = self._workers[side], self.versions[side]
        try:
            with worker.running():
                return worker.call("ask", method, arguments, self._core, timeout=patience)
        except RuntimeError as error:  # these folders will be gone when the user reads this
            for folder in (version.view, version.checkout):
                error.args = (str(error).replace(f"{folder}{os.sep}", ""),)
            raise

    def _started(self, side: int, environment: dict[str, str]) -> Worker:
        version, other, benchmark = self.versions[side], self.versions[1 - side], self.benchmark
        lent = {name: getattr(find_spec(name), "origin", "") for name in lending.LENT}
        real = benchmark_file.file_of(benchmark.target).resolve()
        file, folder, log, folders = str(real), str(Path.cwd()), "", []
        if tree := version.tree:
            file, folder = (views.in_view(each, tree, version.view) for each in (file, folder))
            environment = views.variables_in_view(environment, tree, version.view)
            log = str(version.log) if self._is_watched else ""
            folders = [tree, version.view, version.checkout, other.checkout, real.parent]
        if version.python != other.python:
            environment = version.with_python(environment)
        environment = environment | {
            # Numba would keep the benchmark's compiled code beside it, for both sides to find.
            "NUMBA_CACHE_DIR": str(version.folder / "numba"),
            "PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, environment.get("PYTHONPATH")])),
            "_PERFKIT_SIDE": "\n".join(map(str, [lent["perfkit"], file, log, *folders])),
        }
        target = f"{file}:{benchmark.target.rpartition(':')[2]}"
        settings = {
            "lent": lent,
            "folder": folder,
            "benchmark": [target, benchmark.settings, benchmark.overrides, self._is_plain],
        }
        command = [version.python, "-c", _START, json.dumps(settings), lending.__file__]
        return Worker(environment, command)
