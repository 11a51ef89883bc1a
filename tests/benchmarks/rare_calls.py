"""Whether `sweep`, `tune` and `diff` count a cost that few calls pay, and garbage collection.

`python -m tests.benchmarks.rare_calls [RUNS]`. In each case the steady kernel is the faster one.
"""

import gc
import inspect
import itertools
import sys
import tempfile
import time
from pathlib import Path

import perfkit as pk
from tests.benchmarks.load import in_new_processes
from tests.diff.repository import Repository

SIZES = [1000, 2000, 4000]
CASES = ["1 call in 10", "1 call in 50", "the collector"]


def kernels(case):
    """One that usually takes less time than the other, and more on average."""

    def spin(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass

    def lists(count):
        return len([[[]] for _ in range(count)]) and None

    def more_lists_unwatched(n):
        gc.disable()
        lists(140_000)
        gc.enable()

    if case == "the collector":  # which takes half of the first one's time
        return lambda n: lists(100_000), more_lists_unwatched
    calls, (gap, slow) = itertools.count(1), (10, 0.05) if case == "1 call in 10" else (50, 0.15)
    return lambda n: spin(0.001 if next(calls) % gap else slow), lambda n: spin(0.002)


def swept(case):
    result = pk.sweep(dict(zip(["uneven", "steady"], kernels(case), strict=True)), SIZES)
    rows = [row.outcome for row in result.table("steady").rows if row.label == "uneven"]
    return "faster" not in rows and "'steady' is fastest" in result.verdict


def tuned(case, default):
    functions = kernels(case)

    def work(n, way=default):
        return functions[way](n)

    f = pk.tunable(params={"way": [0, 1]}, n_range=SIZES)(work)
    return f.tune(15, save=False).rule.choice(2000).params["way"] == 1 and len(f.rule) == 1


def diffed(case, source):
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder, "project"))
        bench = f"import lib\nb = dict(kernels=dict(work=lib.work), n_range={SIZES})"
        repository.commit({"bench.py": bench, "lib.py": f"{source}work = kernels({case!r})[1]"})
        repository.write({"lib.py": f"{source}work = kernels({case!r})[0]"})
        found = pk.diff(f"{repository.folder}/bench.py:b", budget=15)
        return found.overall[0].outcome == "slower"


def main(runs=3):
    source = f"import gc, itertools, time\n{inspect.getsource(kernels)}\n"
    print("| Cost | `sweep` | `tune` from the steady one | `tune` from the other | `diff` |")
    for case in CASES:
        ways = [(swept, case), (tuned, case, 1), (tuned, case, 0), (diffed, case, source)]
        counts = [f"{sum(in_new_processes(runs, *way))} of {runs}" for way in ways]
        print("|", " | ".join([case, *counts]), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
