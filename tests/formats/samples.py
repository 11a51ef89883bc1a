"""Small files in the form that each tool writes."""

import json
import math

GO = """goos: linux
goarch: arm64
cpu: Some CPU
BenchmarkSum/impl=loop/size=16/align=0-8 \t 100\t 10.0 ns/op\t 5 MB/s
BenchmarkSum/impl=loop/size=16/align=0-8 \t 100\t 12.0 ns/op
BenchmarkSum/impl=loop/size=16/align=1-8 \t 100\t 15.0 ns/op
BenchmarkSum/impl=loop/size=4kB/align=0-8 \t 100\t 900 ns/op
BenchmarkSum/impl=simd/size=16/align=0-8 \t 100\t 30 ns/op
BenchmarkSum/impl=simd/size=4kB/align=0-8 \t 100\t 200 ns/op
PASS
"""
JMH_CSV = """\
"Benchmark","Mode","Threads","Samples","Score","Score Error (99.9%)","Unit","Param: size"
"a.B.loop","thrpt",1,5,2000.000000,86.100000,"ops/ms",10
"a.B.loop:gc.count","thrpt",1,5,3.000000,NaN,"counts",10
"a.B.loop","thrpt",1,5,20.000000,0.500000,"ops/ms",1000
"a.B.simd","thrpt",1,5,1000.000000,8.250000,"ops/ms",10
"a.B.simd","thrpt",1,5,80.000000,NaN,"ops/ms",1000
"""
JMH_LOG = """# Threads: 2 threads, will synchronize iterations
# Benchmark: a.B.loop
Iteration   1: 54940,598 ops/s
# Threads: 1 thread, will synchronize iterations
# Benchmark: a.B.simd

Benchmark           (kind)  (n)   Mode  Cnt      Score     Error   Units
B.loop           two words    8  thrpt    5  50000,000 \u00b1 861,000   ops/s
B.loop:gc.count  two words    8  thrpt    5      3,000            counts
B.loop           two words   64  thrpt    5   5000,000 \u00b1  86,100   ops/s
B.simd                 N/A    8  thrpt       10000,000             ops/s
B.simd                 N/A   64  thrpt        8000,000             ops/s
"""
JMH_RUN = {
    "benchmark": "a.B.loop",
    "mode": "thrpt",
    "threads": 2,
    "params": {"n": "8"},
    "primaryMetric": {"score": 4, "scoreUnit": "ops/us", "rawData": [[2, 4], [5, 8]]},
}
BDN = """BenchmarkDotNet v0.14.0, Some OS
Some CPU, 1 CPU, 4 logical and 2 physical cores

| Method | N | Mean | Error | StdDev | Ratio |
|------- |-- |-----:|------:|-------:|------:|
| **&#39;A b&#39;** | **10** | **1.500 ns** | **0.1825 ns** | **0.0100 ns** | 1.00 |
| C | 10 | NA | NA | NA | ? |
|  |  |  |  |  |  |
| 'A b' | 1000 | 1,200.5 ns | 18.25 ns | 1.00 ns | 1.00 |
| C | 1000 | 2.5 \u03bcs | 0.18 \u03bcs | 0.01 \u03bcs | 2.08 |
"""
BDN_JSON = {
    "HostEnvironmentInfo": {"ProcessorName": "Some CPU"},
    "Benchmarks": [
        {
            "Type": "T",
            "Method": "A",
            "Parameters": "N=5&Kind=x",
            "Statistics": {"Mean": 20, "StandardError": 1},
            "Measurements": [
                {"IterationStage": stage, "LaunchIndex": launch, "Operations": 2, "Nanoseconds": ns}
                for stage, launch, ns in [("Warmup", 1, 900), ("Result", 1, 30), ("Result", 2, 50)]
            ],
        }
    ],
}
GOOGLE = {
    "context": {"host_name": "box", "num_cpus": 4},
    "benchmarks": [
        {"name": f"BM_{name}", "real_time": time, "cpu_time": 1, "time_unit": "us"}
        for name, time in [
            ("copy/8/real_time", 2),
            ("copy/8/real_time", 4),
            ("copy/8/real_time_mean", 3),
            ("copy/8/real_time_stddev", 1.4),
            ("mean", 7),
            ("copy/64/real_time", 9),
        ]
    ],
}
PYTEST = {
    "machine_info": {"node": "box", "cpu": {"brand_raw": "Some CPU"}},
    "benchmarks": [
        {"name": "test_a[5]", "params": {"n": 5}, "stats": {"mean": 2, "stddev": 1, "rounds": 25}},
        {"name": "test_b[5]", "params": {"n": 5}, "stats": {"data": [1, 3, 4]}},
    ],
}
CRITERION = """sum/loop/10   time:   [9.0 ns 10.0 ns 12.92 ns]
                change: [-1.0% +0.5% +2.0%] (p = 0.50 > 0.05)
sum/a long name/10
                time:   [999.0 ns 1.0010 \u00b5s 1.0020 \u00b5s]
"""
LONG = "kernel,size,time (ms)\na,10,0.5\na,2000,1500.25\nb,10,2\nb,2000,4\n"
GOOGLE_CONSOLE = """Running ./bench
------------------------------------------------------------
Benchmark                  Time             CPU   Iterations
------------------------------------------------------------
BM_copy/8               15.5 ns         99.0 ns       875570 probes=3 a label
BM_copy/8               16.5 ns         99.0 ns       875570 probes=3 a label
BM_copy/8_mean          16.0 ns         99.0 ns            2 probes=3 a label
BM_copy/8_stddev       0.707 ns        0.595 ns            2 probes=0 a label
BM_copy/8_cv            4.42 %          3.74 %             2 probes=0.00% a label
BM_copy/8_max           16.5 ns         99.0 ns            2 probes=3 a label
BM_copy/4096            1.25 us         99.0 us        75871
BM_copy_BigO            0.04 N          0.04 N
BM_copy_RMS               11 %            11 %
BM_fill<a, b>/8_mean    30.0 ns         99.0 ns            9
BM_fill<a, b>/8_median  29.0 ns         99.0 ns            9
BM_fill<a, b>/8_stddev  3.00 ns         1.00 ns            9
BM_fill<a, b>/4096      ERROR OCCURRED: 'no memory'
"""
GOOGLE_CSV = """name,iterations,real_time,cpu_time,time_unit,label,error_occurred,error_message
"BM_copy/8",614937,21.5,99,ns,"a label",,
"BM_copy/4096",65043,2.5e+03,99,ns,,,
"BM_copy_BigO",,0.05,0.05,N,,,
"BM_copy_RMS",,1e-10,1e-10,,,,
"BM_fill/8",,,,,,true,"no memory"
"""
GO_JSON = "".join(
    json.dumps({"Action": "output", "Package": package, "Output": text}) + "\n"
    for package, text in [
        ("a", "cpu: Some CPU\n"),
        ("a", "BenchmarkSort/quick/10\n"),
        ("a", "BenchmarkSort/quick/10-8 \t"),
        ("b", "ok\n"),
        ("a", "  2380\t  21.5 ns/op\t 3 probes/op\n"),
        ("a", "BenchmarkSort/quick/1000-8 \t"),
        ("a", "  184\t  2750 ns/op\n"),
        ("a", "BenchmarkSort/heap/10-8 \t 100\t 33 ns/op\n"),
    ]
)
CARGO = """     Running benches/sums.rs (target/release/deps/sums-0123)

running 9 tests
test sums::checked ... ignored
test sums::plain_10    ... bench:           4.61 ns/iter (+/- 2.77)
test sums::plain_1K    ... bench:         493.25 ns/iter (+/- 20.62) = 16 MB/s
test sums::plain_100K  ... bench:      49,173.34 ns/iter (+/- 2,718.62)
test sums::simd_10     ... bench:           9 ns/iter (+/- 0)
test sums::simd_1K     ... bench:          99 ns/iter (+/- 1)
test sums::simd_100K   ... bench:       9,999 ns/iter (+/- 12)
test sums::variant1    ... bench:           5 ns/iter (+/- 0)
"""
PYTEST_CONSOLE = """
--------------------------- benchmark 'n=10': 2 tests ----------------------------
Name (time in us)       Min          Mean         StdDev   Outliers  OPS (Kops/s)  Rounds
----------------------------------------------------------------------------------
test_sum[numpy-10]    1.0000 (1.0)   2.0000 (1.0)   0.5000 (1.0)   7;32  500.0000 (1.0)    25
test_sum[my loop-10]  3.0000 (3.00)  4.0000 (2.00)  1.0000 (2.00)   1;1  250.0000 (0.50)  100
----------------------------------------------------------------------------------

--------------------------- benchmark 'n=1e6': 1 tests ---------------------------
Name (time in ms)          Min        Mean
----------------------------------------------------------------------------------
test_sum[numpy-1000000]    1,100.0000  1,206.2008
"""
EACH = "per loop (mean \u00b1 std. dev. of 5 runs, 1,000 loops each)"
TIMEIT = f"""n = 10
In [2]: %timeit -n 1000 np.sum(a, axis=0)
2.5 \u00b5s \u00b1 200 ns {EACH}

In [3]: %timeit sum(a)
The slowest run took 5.2 times longer than the fastest. This could mean that a result is cached.
900 ns \u00b1 20 ns {EACH}
n = 10**6
%timeit np.sum(a, axis=0)
%timeit sum(a)
1e+03 \u00b5s \u00b1 20 \u00b5s {EACH}
1min 30s \u00b1 2 s {EACH}
"""
HYPERFINE = {
    "results": [
        {
            "command": command.format(n),
            "mean": 9,
            "stddev": 9,
            "times": [time, 2 * time, 4 * time],
            "exit_codes": [0, 0, 0],
            "parameters": {"n": str(n)},
        }
        for n in (1, 20)
        for command, time in [("make -j1 part{}", n), ("head -c {}k file1", 5)]
    ]
}
HYPERFINE_CSV = """command,mean,stddev,median,user,system,min,max,parameter_n
seq 10,9,9,0.25,9,9,9,9,10
"cut -d, -f10",9,9,0.5,9,9,9,9,10
seq 1000,9,9,1.25,9,9,9,9,1000
"cut -d, -f1000",9,9,0.75,9,9,9,9,1000
"""
HYPERFINE_2 = {
    "schema_version": 2,
    "results": [
        {
            "command": f"seq {n}",
            "parameters": {"n": {"value": str(n)}},
            "measurements": [
                {
                    "time_wall_clock": {"value": n * time, "unit": "second"},
                    "time_cpu": {"value": 9, "unit": "second"},
                    "exit_code": 0,
                }
                for time in (1, 2, 4)
            ],
        }
        for n in (3, 20)
    ],
}
HYPERFINE_2_CSV = """\
command,time_wall_clock_unit,time_wall_clock_stddev,time_wall_clock_median,parameter_n
seq 10,ms,9,250,10
seq 1000,s,9,1.25,1000
"""
PYPERF = {
    "version": "1.0",
    "metadata": {"unit": "second", "hostname": "box", "cpu_count": 2},
    "benchmarks": [
        {
            "metadata": {"name": f"sum, n={n}", "loops": 64},
            "runs": [
                {"warmups": [[1, 99.0]]},
                {"warmups": [[64, 99.0]], "values": [n, 2 * n]},
                {"values": [3 * n]},
            ],
        }
        for n in (10, 1000)
    ]
    + [{"metadata": {"name": "memory", "unit": "byte"}, "runs": [{"values": [4096]}]}],
}
ASV_AXES = [["10", "1000"], ["'list'", "'set'"]]
ASV = {
    "commit_hash": "abc",
    "version": 2,
    "params": {"machine": "box", "num_cpu": "4"},
    "result_columns": ["result", "params", "stats_ci_99_a", "stats_ci_99_b", "samples"],
    "results": {
        "b.S.time_in": [
            [1.0, math.nan, 3.0, 4.0],
            ASV_AXES,
            [0.5, None, 2.0, -math.inf],
            [1.5304, None, 4.0, math.inf],
            [None, None, [2.5, 3.0, 3.5], None],
        ],
        "b.S.peakmem_in": [[4096] * 4, ASV_AXES],
    },
}
WIDE = "n;a_ms;b [us]\n10;0,5;2.000\n2.000;1.500,25;4.000\n"
ACROSS = "kernel (ms),10,2000\na,0.5,1500.25\nb,2,4\n"

FILES = {
    name: content if isinstance(content, str) else json.dumps(content, indent=1)
    for name, content in {
        "go": GO,
        "go.json": GO_JSON,
        "jmh.csv": JMH_CSV,
        "jmh.txt": JMH_LOG,
        "jmh.json": [JMH_RUN],
        "bdn.md": BDN,
        "bdn.json": BDN_JSON,
        "google": GOOGLE,
        "google.txt": GOOGLE_CONSOLE,
        "google.csv": GOOGLE_CSV,
        "pytest": PYTEST,
        "pytest.txt": PYTEST_CONSOLE,
        "criterion": CRITERION,
        "cargo": CARGO,
        "timeit": TIMEIT,
        "hyperfine": HYPERFINE,
        "hyperfine.csv": HYPERFINE_CSV,
        "hyperfine2": HYPERFINE_2,
        "hyperfine2.csv": HYPERFINE_2_CSV,
        "pyperf": PYPERF,
        "asv": ASV,
        "long": LONG,
        "wide": WIDE,
        "across": ACROSS,
        "errors": "impl,n,ms,stderr\na,1,2,0.1\na,9,20,0.2\nb,1,5,0.1\nb,9,9,0.3\n",
    }.items()
}
