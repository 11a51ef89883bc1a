import json
import math
import re

import numpy as np
import pytest

from perfkit._formats.foreign import recognition
from perfkit._formats.loading import load
from perfkit._results import Result, Samples
from tests.formats.samples import (
    ASV,
    BDN,
    BDN_JSON,
    CARGO,
    CRITERION,
    EACH,
    GO,
    GO_JSON,
    GOOGLE,
    GOOGLE_CONSOLE,
    GOOGLE_CSV,
    HYPERFINE,
    HYPERFINE_2,
    HYPERFINE_2_CSV,
    HYPERFINE_CSV,
    JMH_CSV,
    JMH_LOG,
    JMH_RUN,
    LONG,
    PYPERF,
    PYTEST,
    PYTEST_CONSOLE,
    TIMEIT,
)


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


def test_google_console_keeps_repetitions_and_falls_back_on_the_mean(read):
    result = read(GOOGLE_CONSOLE)
    assert (result.labels, result.n_range.tolist()) == (("BM_copy", "BM_fill<a, b>"), [8, 4096])
    np.testing.assert_allclose(result.timings_s, [[16e-9, 1.25e-6], [30e-9, np.nan]])
    assert (len(result.samples[0][0]), result.samples[1][0].error) == (2, pytest.approx(1e-9))
    assert [warning.kind for warning in result.warnings] == ["no time"]


def test_google_csv(read):
    np.testing.assert_allclose(read(GOOGLE_CSV).timings_s, [[21.5e-9, 2.5e-6], [np.nan, np.nan]])


def test_go_events_are_joined_within_their_package(read):
    result = read("go: downloading a v1.0\n" + GO_JSON)
    assert (result.labels, result.machine.cpu, result.warnings) == (
        ("quick", "heap"),
        "Some CPU",
        (),
    )
    np.testing.assert_allclose(result.timings_s, [[21.5e-9, 2750e-9], [33e-9, np.nan]])


def test_cargo_bench_finds_the_series_among_other_benchmarks(read):
    result = read(CARGO)
    assert result.labels == ("sums::plain", "sums::simd")
    assert result.n_range.tolist() == [10, 1000, 100_000]
    np.testing.assert_allclose(result.timings_s * 1e9, [[4.61, 493.25, 49173.34], [9, 99, 9999]])
    assert result.warnings == ("Left out for having no number in the name: sums::variant1.",)


def test_cargo_bench_tells_its_targets_apart(read):
    row = "Running benches/{}.rs (x)\ntest sum ... bench: 5 ns/iter (+/- 0)\n"
    assert read(row.format("a") + row.format("b")).labels == ("benches/a.rs", "benches/b.rs")


def test_pytest_console_joins_the_tables_of_each_size(read):
    result = read(PYTEST_CONSOLE)
    assert result.labels == ("test_sum[numpy]", "test_sum[my loop]")
    assert (result.n_range.tolist(), result.warnings) == ([10, 10**6], ())
    np.testing.assert_allclose(result.timings_s, [[2e-6, 1.2062008], [4e-6, np.nan]])
    assert result.samples[0][0].error == pytest.approx(1e-7)


def test_timeit_pairs_results_with_their_statements(read):
    result = read(TIMEIT)
    assert result.labels == ("np.sum(a, axis=0)", "sum(a)")
    assert (result.n_range.tolist(), result.warnings) == ([10, 10**6], ())
    np.testing.assert_allclose(result.timings_s, [[2.5e-6, 1e-3], [9e-7, 90]])
    assert result.samples[0][0].error == pytest.approx(1e-7)  # IPython's deviation is over n


@pytest.mark.parametrize(
    "form",
    [
        "{k} n={n}\n{t} ms +- 1 us {each}\n",
        "{k} (n={n:,}): {t} ms +- 1 us {each}\n",
        "# {k}\n--- n = {n:_} ---\n# {t} ms +- 1 us {each}\n",
        "{t} ms +- 1 us {each}  # {k}, n={n}\n",
        "%timeit {k}_{n}  # {t} ms +- 1 us {each}\n",
        "{k} {n}\n100 loops, best of 3: {t} msec per loop\n",
    ],
)
def test_timeit_labels_as_people_write_them(read, form):
    sizes = [10, 1000, 100_000]
    rows = [
        form.format(k=k, n=n, t=n / d, each=EACH) for k, d in [("a", 1), ("b", 4)] for n in sizes
    ]
    result = read("".join(rows))
    assert (result.labels, result.n_range.tolist(), result.warnings) == (("a", "b"), sizes, ())
    np.testing.assert_allclose(result.timings_s * 1e3, [sizes, np.divide(sizes, 4)])


def test_hyperfine_takes_only_the_parameter_out_of_each_command(read):
    result = read(HYPERFINE)
    assert result.labels == ("make -j1 part{n}", "head -c {n}k file1")
    assert result.timings_s.tolist() == [[2, 40], [10, 10]]
    assert (result.samples[0][0].visits, result.warnings) == ((0, 1, 2), ())


def test_hyperfine_csv_gives_medians(read):
    result = read(HYPERFINE_CSV)
    assert result.labels == ("seq {n}", "cut -d, -f{n}")
    assert result.timings_s.tolist() == [[0.25, 1.25], [0.5, 0.75]]


def test_hyperfine_2_names_its_units(read):
    result = read(HYPERFINE_2)
    assert (result.labels, result.samples[0][1].seconds) == (("seq {n}",), (20, 40, 80))
    assert read(HYPERFINE_2_CSV).timings_s.tolist() == [[0.25, 1.25]]


@pytest.mark.parametrize("sign", ["\u00b1", "?", "+-"])
def test_the_table_that_closes_jmhs_log(read, sign):
    result = read(JMH_LOG.replace("\u00b1", sign))
    assert result.labels == ("loop threads=2 kind=two words", "simd threads=1")
    np.testing.assert_allclose(result.timings_s, [[4e-5, 4e-4], [1e-4, 1.25e-4]])
    assert result.samples[0][0].error / 4e-5 == pytest.approx(100 / 50_000, rel=1e-3)
    assert result.warnings == ("Left out as secondary results: gc.count.",)


def test_a_command_that_failed_is_not_trusted_to_win(read):
    runs = [{"command": c, "mean": t, "exit_codes": [e]} for c, t, e in [("a", 1, 2), ("b", 9, 0)]]
    assert read({"results": runs}).verdict.startswith("The times of 'a' may leave out the work")
    assert read({"results": runs[:1]}).answer.startswith("Cannot tell")


def test_pyperf_keeps_processes_and_drops_warm_up_and_memory(read):
    result = read(PYPERF)
    assert (result.labels, result.n_range.tolist(), result.machine.host) == (
        ("sum",),
        [10, 1000],
        "box",
    )
    assert (result.samples[0][0].seconds, result.samples[0][0].visits) == ((10, 20, 30), (1, 1, 2))
    assert result.warnings == ("Left out for not being times: memory.",)


def test_asv(read):
    result = read(ASV)
    assert (result.labels, result.n_range.tolist()) == (("list", "set"), [10, 1000])
    np.testing.assert_allclose(result.timings_s, [[1, 3], [np.nan, 4]])
    assert result.samples[0][0].error == pytest.approx(0.2)
    assert (len(result.samples[0][1]), result.samples[1][1].error) == (3, None)
    assert result.warnings[0] == "Left out for not being times: b.S.peakmem_in."


def test_asv_names_its_parameters_from_the_index_above(tmp_path):
    (tmp_path / "box").mkdir()
    index = {"b.S.time_in": {"param_names": ["rows", "kind"]}}
    for name, content in {"benchmarks": index, "box/machine": {}, "box/abc": ASV}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    result = load(tmp_path / "box/abc.json", where={"kind": "list"})
    assert (result.xlabel, result.timings_s.tolist()) == ("rows", [[1, 3]])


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
        ("n,a (MB/s),b (MB/s)\n1,2,3\n", {"time": "a (MB/s)"}, "unit is not one of"),
        ("n,time (cycles)\n1,2\n", {}, "unit is not one of"),
        ("n,numpy,memory\n1,2,3\n", {}, "which of numpy, memory hold times"),
        ("n,np_min_ns,np_max_ns\n1,2,3\n", {}, "which of np_min_ns, np_max_ns hold times"),
        ("n,mean_a_ns,std_a_ns\n1,2,3\n", {}, "as in time="),
        (LONG, {"time": "ms"}, "but the columns are kernel, size"),
        ("n," + ",".join(f"k{i}_ms" for i in range(16_000)) + "\n1" + ",1" * 16_000, {}, "columns"),
        ({**HYPERFINE_2, "schema_version": 3}, {}, "hyperfine's format 3"),
        ("rows,cols,ms\n1,2,3\n2,1,3\n", {}, "any of rows (1, 2) and cols (2, 1)"),
        (GO, {"size": "n"}, "the candidates are"),
        (GO, {"size": "impl"}, "'loop' is not a number"),
        (GO, {"where": {"aling": 0}}, "but the parameters are"),
        (GO, {"where": {"align": 2}}, "the values are 0, 1"),
        (f"a\n1 s +- 1 ms {EACH}\n2 s +- 1 ms {EACH}\n", {}, "line 2, 2 results follow 1 label"),
        ({**ASV, "version": 1}, {}, "asv update"),
        ({**PYPERF, "version": "2.0"}, {}, "pyperf's format '2.0'"),
        ({**ASV, "results": {"time_a": [[1], [["1", "2"]]]}}, {}, "1 entries for 2 combinations"),
        ([JMH_RUN, JMH_RUN], {}, "appears 2 times"),
        ([{"primaryMetric": {}}], {}, "primaryMetric.scoreUnit is missing"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_doubt_is_refused_with_its_cause(read, content, options, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read(content, **options)


def test_a_table_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(recognition, "MOST_TEXT", len(LONG) - 1)
    with pytest.raises(ValueError, match="limit"):
        read(LONG)
