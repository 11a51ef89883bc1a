"""How often `diff` catches work that a commit adds, and how often it fails an innocent one."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import median
from threading import Thread

from perfkit._diff.checkouts import plain_environment
from perfkit._diff.diffing import diff
from perfkit._measure.workers.worker import Worker
from perfkit._results.comparing.changes import Change
from perfkit._results.comparing.comparison import Comparison

_LIBRARY = """
from itertools import islice
import numpy as np

PERCENT = {percent}  # of the work is done twice. This is commit {number}.

def _squares(values):
    total = 0
    for value in values:
        total += value * value % 7
    return total

def python(values):
    _squares(islice(values, len(values) * PERCENT // 100))
    return _squares(islice(values, len(values)))

def numpy(x):
    np.sin(x[: len(x) * PERCENT // 100]).sum()
    return np.sin(x).sum()
"""
_BENCHMARK = """
import random
import numpy as np
import library

both = dict(
    kernels=[library.python, library.numpy],
    n_range=[1_000, 10_000, 100_000],
    setup=[lambda n: random.choices(range(1000), k=n), lambda n: np.random.rand(10 * n)],
)
"""
_FUNCTIONS = ("python", "numpy")
# The percentage of work that is added, and the gate. A run at the gate would use up its budget.
_LIMITS = {0: 0.05, 5: 0.1, 10: 0.05}


@dataclass(frozen=True)
class Diffed:
    function: str
    is_busy: bool
    percent: int
    limit: float
    runs: int
    failed: int  # the gate
    slower: int  # over all three sizes
    unclear: int  # runs with any such row
    change: float  # the median of the overall ratios, less 1
    seconds: float  # the median
    longest_s: float


def measure_diffs(runs: int, on_progress: Callable[[float, str], None]) -> list[Diffed]:
    """The two functions share each run and its budget, as the kernels of a real benchmark do."""
    cases, found = list(product((False, True), _LIMITS)), []
    with tempfile.TemporaryDirectory() as place:
        _make_repository(Path(place))
        for number, (is_busy, percent) in enumerate(cases):
            results, seconds, limit = [], [], _LIMITS[percent]
            with ExitStack() as stack:
                if is_busy:
                    stack.enter_context(Worker()).call(_keep_busy)
                for run in range(runs):
                    on_progress((number + run / runs) / len(cases), f"{percent}% more work")
                    start, git = time.monotonic(), ("base", f"plus-{percent}")
                    target = f"{place}/bench.py:both"
                    results.append(diff(target, git, limit=limit, show_progress=False))
                    seconds.append(time.monotonic() - start)
            found += [_counted(name, is_busy, percent, results, seconds) for name in _FUNCTIONS]
    return found


def _counted(
    function: str, is_busy: bool, percent: int, results: list[Comparison], seconds: list[float]
) -> Diffed:
    def is_among(rows: list[Change]) -> bool:
        return any(row.label == function for row in rows)

    limit = _LIMITS[percent]
    overall = [row for each in results for row in each.overall if row.label == function]
    return Diffed(
        function,
        is_busy,
        percent,
        limit,
        len(results),
        failed=sum(is_among(each.regressions(limit)) for each in results),
        slower=sum(row.outcome == "slower" for row in overall),
        unclear=sum(is_among(each.unclear(limit)) for each in results),
        change=median(row.ratio for row in overall) - 1,
        seconds=median(seconds),
        longest_s=max(seconds),
    )


def _keep_busy() -> None:
    def spin() -> None:
        while True:
            pass

    Thread(target=spin, daemon=True).start()


def _make_repository(folder: Path) -> None:
    def git(*arguments: str) -> None:
        settings = ("user.name=perfkit", "user.email=", "commit.gpgSign=false", "tag.gpgSign=false")
        command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
        subprocess.run(
            command, cwd=folder, env=plain_environment(), check=True, capture_output=True
        )

    git("init")
    (folder / "bench.py").write_text(_BENCHMARK)
    tags = {"base": 0} | {f"plus-{percent}": percent for percent in _LIMITS}
    for number, (tag, percent) in enumerate(tags.items()):
        (folder / "library.py").write_text(_LIBRARY.format(percent=percent, number=number))
        git("add", ".")
        git("commit", "--no-verify", "--message", tag)
        git("tag", tag)
