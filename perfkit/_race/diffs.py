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
from perfkit._measure.worker import Worker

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

python = dict(
    kernels=[library.python],
    n_range=[1_000, 10_000, 100_000],
    setup=lambda n: random.choices(range(1000), k=n),
)
numpy = dict(kernels=[library.numpy], n_range=[10_000, 100_000, 1_000_000], setup=np.random.rand)
"""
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
    cases, found = list(product((False, True), ("python", "numpy"), _LIMITS)), []
    with tempfile.TemporaryDirectory() as place:
        _make_repository(Path(place))
        for number, (is_busy, function, percent) in enumerate(cases):
            on_progress(number / len(cases), f"{function}, {percent}% more work")
            with ExitStack() as stack:
                if is_busy:
                    stack.enter_context(Worker()).call(_keep_busy)
                found.append(_case(f"{place}/bench.py:{function}", is_busy, percent, runs))
    return found


def _case(target: str, is_busy: bool, percent: int, runs: int) -> Diffed:
    limit, results, seconds = _LIMITS[percent], [], []
    for _ in range(runs):
        start = time.monotonic()
        results.append(diff(target, ("base", f"plus-{percent}"), limit=limit, show_progress=False))
        seconds.append(time.monotonic() - start)
    return Diffed(
        target.rpartition(":")[2],
        is_busy,
        percent,
        limit,
        runs,
        failed=sum(bool(each.regressions(limit)) for each in results),
        slower=sum(each.overall[0].outcome == "slower" for each in results),
        unclear=sum(bool(each.unclear(limit)) for each in results),
        change=median(each.overall[0].ratio for each in results) - 1,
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
