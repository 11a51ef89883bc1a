"""How reading grows with a file, and how soon one past a limit is refused.

`python -m tests.benchmarks.files` loads each kind at two sizes, ten times apart, and prints the
ratios of the CPU time and of the peak memory.
"""

import gzip
import json
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import perfkit as pk
from perfkit._formats import own_csv, own_json
from tests.formats.samples import EACH


def rows(head, row):
    return lambda count: head + "".join(row.format(k=i % 10, n=i // 10 + 1) for i in range(count))


def own(module):
    def write(count):
        times = np.random.default_rng(0).random((10, count // 10)) + 1
        return module.write(pk.Result(map(str, range(10)), range(1, count // 10 + 1), times))

    return write


def hyperfine(count):
    runs = [{"time_wall_clock": {"value": 1.5, "unit": "second"}}] * 3
    each = (
        {"command": f"c{i % 10}", "parameters": {"n": {"value": i // 10 + 1}}} for i in range(count)
    )
    return json.dumps({"schema_version": 2, "results": [{**e, "measurements": runs} for e in each]})


KINDS = {
    "own JSON": own(own_json),
    "own CSV": own(own_csv),
    "long table": rows("kernel,n,time_ms,probes\n", "k{k},{n},1.5,{n}{k}\n"),
    "Go": rows("", "BenchmarkF/k{k}/{n}-8 100 15 ns/op\n"),
    "JMH log": rows("Benchmark (n) Mode Cnt Score Error Units\n", "A.k{k} {n} avgt 5 1.500 s/op\n"),
    "%timeit": rows("", "k{k} n={n}\n1 s +- 1 ms " + EACH + "\n"),
    "pytest": rows("Name (time in us)  Mean\n", "test_k{k}[{n}]  1.5000\n"),
    "hyperfine 2": hyperfine,
}
TOO_LARGE = {
    "16,000 columns": lambda: (
        "n," + ",".join(f"k{i}_ms" for i in range(16_000)) + "\n1" + ",1" * 16_000
    ),
    "120 MB of lists": lambda: "[" + "[]," * 40_000_000 + "[]]",
    "a table of 9 MB": lambda: "n,ms\n" + "1,2\n" * 2_300_000,
    "200 MB of zeros": lambda: "0" * 200_000_000,
}


def cost(file):
    start = time.process_time()
    pk.load(file)
    seconds = time.process_time() - start
    tracemalloc.start()
    pk.load(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "file")
    for name, make in KINDS.items():
        costs = []
        for count in (100, 2000, 20_000):  # the first loads the code
            file.write_text(make(count), "utf-8")
            costs.append(cost(file))
        print(
            "{}: {:.1f} times the time, {:.1f} times the memory".format(name, *costs[2] / costs[1])
        )
    for name, make in TOO_LARGE.items():
        file.write_bytes(gzip.compress(make().encode(), 1))
        start = time.perf_counter()
        try:
            pk.load(file)
        except ValueError as error:
            print(f"{name}: {time.perf_counter() - start:.2f} s,{str(error).split(':', 1)[1]}")
        else:
            print(f"{name}: not refused")
