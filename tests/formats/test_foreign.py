import json
import math
import re

import numpy as np
import pytest

from perfkit._formats import loading
from perfkit._formats.loading import load
from perfkit._results import Result, Samples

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


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return load(tmp_path / "file", **options)

    return read


def test_go_pools_repeats_but_not_parameters(read):
    result = read(GO, size="size")
    assert result.labels == ("impl=loop align=0", "impl=loop align=1", "impl=simd align=0")
    assert result.n_range.tolist() == [16, 4096]
    np.testing.assert_allclose(result.samples[0][0].seconds, [10e-9, 12e-9])
    assert (result.machine.cpu, result.machine.threads) == ("Some CPU", 8)


@pytest.mark.parametrize("zero", [0, "0", 0.0, [0, 7]])
def test_where_takes_text_numbers_and_lists(read, zero):
    (crossover,) = read(GO, where={"align": zero}).crossovers()
    assert (crossover.below, crossover.above) == ("loop", "simd")


@pytest.mark.parametrize(
    ("names", "labels", "sizes"),
    [
        ("Fib10 Fib20 Fib_1k", ("Fib",), [10, 20, 1000]),
        ("Sha256 Sha512", ("Sha256", "Sha512"), [1]),
    ],
)
def test_numbers_that_end_names_are_sizes_only_in_a_series(read, names, labels, sizes):
    result = read("".join(f"Benchmark{name}-4 10 5 ns/op\n" for name in names.split()))
    assert (result.labels, result.n_range.tolist()) == (labels, sizes)


def test_jmh_rates_and_margins_become_times_and_standard_errors(read):
    result = read(JMH_CSV)
    assert result.labels == ("loop", "simd")
    np.testing.assert_allclose(result.timings_s, [[5e-7, 5e-5], [1e-6, 1.25e-5]])
    assert result.samples[0][0].error / 5e-7 == pytest.approx(10 / 2000, rel=1e-3)  # t is 8.610
    assert result.samples[1][1].error is None


def test_jmh_keeps_forks_and_gives_the_time_of_one_threads_call(read):
    cell = read([JMH_RUN]).samples[0][0]
    np.testing.assert_allclose(cell.seconds, [1e-6, 5e-7, 4e-7, 2.5e-7])
    assert cell.visits == (0, 0, 1, 1)


@pytest.mark.parametrize("heading", ["StdDev", "Std Dev"])
def test_benchmarkdotnet_table(read, heading):
    result = read(BDN.replace("StdDev", heading))
    assert (result.labels, result.machine.cores) == (("A b", "C"), 4)
    np.testing.assert_allclose(result.timings_s, [[1.5e-9, 1200.5e-9], [np.nan, 2.5e-6]])
    assert result.samples[0][0].error * 1e9 == pytest.approx(0.01 / math.sqrt(3), rel=1e-2)
    assert any("fewer than 5" in warning for warning in result.warnings)


def test_benchmarkdotnet_json_keeps_launches_and_drops_warm_up(read):
    cell = read(BDN_JSON).samples[0][0]
    np.testing.assert_allclose(cell.seconds, [15e-9, 25e-9])
    assert cell.visits == (1, 2)


def test_google_aggregates_are_not_samples(read):
    result = read(GOOGLE)
    assert (result.labels, result.machine.host) == (("BM_copy",), "box")
    np.testing.assert_allclose(result.samples[0][0].seconds, [2e-6, 4e-6])
    assert result.warnings == ("Left out for having no arg1: BM_mean.",)


def test_pytest_benchmark(read):
    (a,), (b,) = read(PYTEST).samples
    assert (a.seconds, a.error, b.seconds) == ((2,), 0.2, (1, 3, 4))


def test_criterion_output(read):
    result = read(CRITERION)
    assert result.labels == ("loop", "a long name")
    np.testing.assert_allclose(result.timings_s, [[1e-8], [1.001e-6]])
    assert result.samples[0][0].error * 1e9 == pytest.approx(1)


def test_criterion_folder_reads_only_the_latest_run(tmp_path):
    for run, times in [("new", [20, 60]), ("base", [900, 900])]:
        folder = tmp_path / "g" / "f" / "8" / run
        folder.mkdir(parents=True)
        (folder / "benchmark.json").write_text('{"full_id": "g/a::f/8"}')
        (folder / "sample.json").write_text(json.dumps({"iters": [2, 4], "times": times}))
    result = load(tmp_path)
    assert (result.labels, result.n_range.tolist()) == (("a::f",), [8])
    np.testing.assert_allclose(result.samples[0][0].seconds, [10e-9, 15e-9])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        LONG,
        f"[INFO] start, please wait\nMy title,,\n\n{LONG}\nDone in 3 s\n".replace("\n", "\r\n"),
        "kernel;size;time (ms)\na;10;0,5\n;;\na;2.000;1.500,25\nb;10;2\nb;2.000;4\n",
        'n,a_ms,b [us]\n10,0.5,"2,000"\n"2,000","1,500.25","4,000"\n',
        "n\ta\tb\n10\t500 us\t2ms\n2000\t1.50025 s\t4 ms\n",
        "n,a,b\n,[ms],[us]\n10,0.5,2000\n2000,1500.25,4000\n",
        ",n,a_ms,b_ms\n0,10,0.5,2\n1,2000,1500.25,4\n",
        ",n,ms\na,10,0.5\na,2000,1500.25\nb,10,2\nb,2000,4\n",
        "kernel (ms),10,2000\na,0.5,1500.25\nb,2,4\n",
        'kernel (ms),10,"2,000"\na,0.5,"1,500.25"\nb,2,4\n',
        "a_ms,b_ms,n\n0.5,2,10\n1500.25,4,2000\n",
        "a_ms,n,b_ms\n0.5,10,2\n1500.25,2000,4\n",
        "run,impl,n,ms\n1,a,10,0.4\n2,a,10,0.6\n1,a,2000,1500.25\n1,b,10,2\n1,b,2000,4\n",
    ],
)
def test_plain_tables_as_people_save_them(read, text, encoding):
    result = read(text, encoding)
    assert (result.labels, result.n_range.tolist(), result.warnings) == (("a", "b"), [10, 2000], ())
    np.testing.assert_allclose(result.timings_s, [[5e-4, 1.50025], [2e-3, 4e-3]])


def test_a_table_without_sizes_or_units_is_ranked_with_a_warning(read):
    result = read("name,time\nslow,2\nquick,1\n")
    assert result.timings_s.tolist() == [[2], [1]]
    assert "taken as seconds" in result.warnings[0]


def test_files_are_kernels_where_nothing_else_differs(tmp_path):
    for name, time in [("list", 5), ("ring", 3)]:
        (tmp_path / f"{name}.txt").write_text(f"cpu: {name}\nBenchmark/10-4 1 {time} ns/op\n")
    result = load(sorted(tmp_path.iterdir()))
    assert result.labels == ("list", "ring")
    assert "different machines" in result.warnings[0]


def test_own_files_combine_without_pairing_their_rounds(tmp_path):
    for name in "ab":
        Result(["f"], [4], [[Samples([1, 2], [0, 1], [0, 1])]]).save(tmp_path / f"{name}.json")
    result = load(sorted(tmp_path.iterdir()))
    assert result.labels == ("a", "b")
    assert (result.samples[0][0].visits, result.samples[0][0].rounds) == ((0, 1), None)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("n;ms\n1;1,234\n", {}, "line 2, '1,234' is ambiguous"),
        ("n;ms\n1;0,5\n2;0.5\n", {}, "mixes decimal marks"),
        ("n,ms\n1,2\n2,0,5\n", {}, "line 3, there are 3 cells"),
        ("n,ms\n1,2\n2,oops\n3,4\n", {}, "'oops' is not a number"),
        ("n;ms\n10.000;0.5\n", {}, "'10.000' is ambiguous"),
        (LONG + "Total,4020,1506.75\n", {}, "line 6 looks like a summary"),
        ("kernel (ms),,2000\na,0.5,1500\nb,2,4\n", {}, "column 2 has no heading"),
        ([{**JMH_RUN, "threads": None}], {}, "threads holds None"),
        ("n,ms\n1,-2\n", {}, "must be positive"),
        ("n,a (MB/s),b (MB/s)\n1,2,3\n", {}, "unit is not one of"),
        ("rows,cols,ms\n1,2,3\n2,1,3\n", {}, "any of rows (1, 2) and cols (2, 1)"),
        (GO, {"size": "n"}, "the candidates are"),
        (GO, {"size": "impl"}, "'loop' is not a number"),
        (GO, {"where": {"aling": 0}}, "but the parameters are"),
        (GO, {"where": {"align": 2}}, "the values are 0, 1"),
        ([JMH_RUN, JMH_RUN], {}, "appears 2 times"),
        ([{"primaryMetric": {}}], {}, "primaryMetric.scoreUnit is missing"),
    ],
)
def test_doubt_is_refused_with_its_cause(read, content, options, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read(content, **options)


def test_a_table_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(loading, "MOST_TEXT", len(LONG) - 1)
    with pytest.raises(ValueError, match="limit"):
        read(LONG)
