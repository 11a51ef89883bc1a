"""Whether default sweeps give the same answers beside three busy processes a core.

`python -m tests.benchmarks.load [RUNS]` needs Linux. Each sweep has a new process.
"""

import sys
from statistics import median

import numpy as np

import perfkit as pk
from perfkit._measure.workers.worker import Worker, varied_environment
from perfkit._results.choosing.choices import fitted
from perfkit._self_checks.pairs import PAIRS
from perfkit._self_checks.real_cliffs import SMOOTH
from tests.benchmarks.busy import busy_processes


def in_new_processes(runs, function, *arguments):
    for _ in range(runs):
        with Worker(varied_environment()) as worker:
            yield worker.call(function, *arguments)


def pair(name):
    below, above, setup, ends = PAIRS[name]
    return pk.sweep({"below": below, "above": above}, pk.sizes(*ends, 15), setup)


def twins():
    kernels = {"a": np.tanh, "b": np.tanh}
    return pk.sweep(kernels, pk.sizes(10, 1e5), np.random.default_rng(0).random, threads=1)


def smooth(name):
    return pk.sweep(**SMOOTH[name], threads=1)


def long_call():
    return pk.sweep(lambda: sum(range(600_000))).timings_s[0, 0]


def crossovers(results):
    found = (result.crossovers() for result in results)
    return [(c[len(c) // 2].size, c[-1].high / c[0].low) for c in found if c]


def main(runs=20):
    single_threaded, loaded = list(PAIRS)[:4], []
    print("| Pair | Idle | Within 25% of it | Median `high/low` |")
    for name in single_threaded:
        idle = median(size for size, _ in crossovers(in_new_processes(5, pair, name)))
        with busy_processes():
            results = list(in_new_processes(runs, pair, name))
        found, loaded = crossovers(results), loaded + results
        near = sum(1 / 1.25 <= size / idle <= 1.25 for size, _ in found)
        width = median(width for _, width in found)
        print(f"| {name} | {idle:,.0f} | {near} of {runs} | {width:.2f} |", flush=True)
    idle = median(in_new_processes(3, long_call))
    with busy_processes():
        ratios = [each / idle for each in in_new_processes(3, long_call)]
        equal = list(in_new_processes(runs, twins))
        even = [each for name in SMOOTH for each in in_new_processes(runs // 2, smooth, name)]
        (threaded,) = in_new_processes(1, pair, list(PAIRS)[-1])
    print(f"A call of {1e3 * idle:.1f} ms takes", *(f"{x:.2f}" for x in sorted(ratios)), "as long")
    print("Cliffs in smooth curves:", sum(bool(each.cliffs()) for each in even), "of", len(even))
    every = [*loaded, *equal, *even]
    false = sum(any(w.kind in ("cached", "cores", "load") for w in each.warnings) for each in every)
    print("False warnings of a cache, of cores or of load:", false, "of", len(every))
    branched = sum(bool(each.crossovers()) or len(fitted(each, each.labels)) > 1 for each in equal)
    print("Thresholds between identical kernels:", branched, "of", len(equal))
    print("Threaded:", threaded.verdict)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
