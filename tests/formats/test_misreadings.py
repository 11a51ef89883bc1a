"""Files that are easy to read wrongly: rows pooled, lines dropped, outcomes taken for rivals."""

import gzip
import json
from xml.etree import ElementTree

import numpy as np
import pytest

import perfkit as pk
from perfkit._formats import own_csv, source
from tests.formats.samples import ASV, CRITERION, EACH, FILES, GO, JMH_CSV, LONG, PYTEST_CONSOLE


def google(*rows, **context):
    return {"context": context, "benchmarks": [{"name": n, "real_time": t} for n, t in rows]}


def go(*names):
    return "".join(f"Benchmark{name} 100 {t} ns/op\n" for t, name in enumerate(names, 1))


def pytest_file(*runs):
    stats = {"mean": 1, "rounds": 1}
    rows = [
        {"name": i.split("::")[-1], "fullname": i, "params": p, "stats": stats} for i, p in runs
    ]
    return {"machine_info": {}, "benchmarks": rows}


def nanoseconds(result):
    return dict(zip(result.labels, (result.timings_s * 1e9).round(6).tolist(), strict=True))


@pytest.mark.parametrize("setting", ["manual_time", "iterations:5", "real_time", "min_time:2.0"])
def test_google_settings_tell_kernels_apart(read, setting):
    result = read(google(("BM_k/8", 10), (f"BM_k/8/{setting}", 1000)))
    assert nanoseconds(result) == {"BM_k": [10], f"BM_k/{setting}": [1000]}


def test_google_iterations_that_fall_with_the_size_leave_one_kernel(read):
    result = read(google(("BM_k/8/iterations:900", 10), ("BM_k/64/iterations:9", 80)))
    assert nanoseconds(result) == {"BM_k": [10, 80]}


def test_a_name_that_google_benchmark_has_twice_is_not_pooled(read):
    content = google(("BM_k/8", 10), ("BM_k/8", 1000))
    for number, row in enumerate(content["benchmarks"]):
        row["family_index"] = number
    assert list(nanoseconds(read(content)).values()) == [[10], [1000]]


@pytest.mark.parametrize(
    ("version", "time", "warnings"),
    [(None, 40, 1), ("v1.8.5", 40, 1), ("v1.9.0", 10, 0), ("1.10.1", 10, 0), ("v0.0.0", 10, 1)],
)
def test_google_threads_follow_the_version(read, version, time, warnings):
    context = {"library_version": version} if version else {}
    result = read(google(("BM_k/8/threads:4", 10), **context))
    assert (nanoseconds(result), len(result.warnings)) == ({"BM_k": [time]}, warnings)


@pytest.mark.parametrize(("old", "new"), [("aaa", "bbb"), ("1234", "5678")])
def test_go_configuration_that_varies_is_a_parameter(read, old, new):
    result = read(f"commit: {old}\nBenchmarkF 9 10 ns/op\ncommit: {new}\nBenchmarkF 9 20 ns/op\n")
    assert result.timings_s.shape == (2, 1)
    assert [label.removeprefix("commit=") for label in result.labels] == [old, new]


def test_go_sizes_are_not_taken_for_processors(read):
    names = [f"Sort/{kind}-{n}" for kind in ("quick", "heap") for n in (100, 1000)]
    result = read(go(*names))
    assert (nanoseconds(result), result.warnings) == ({"quick": [1, 2], "heap": [3, 4]}, ())
    both = read(go(*names, *(f"{name}-2" for name in names)), where={"procs": 2})
    assert nanoseconds(both) == {"quick": [5, 6], "heap": [7, 8]}


def test_go_endings_that_may_be_either_are_named(read):
    assert "size='procs'" in read(go("F-10", "F-100")).warnings[0]
    assert read(go("F-10", "F-100"), size="procs").n_range.tolist() == [10, 100]
    assert read(go("F", "F-4")).warnings == ()


def test_names_that_differ_only_in_order_are_not_pooled(read):
    with pytest.raises(ValueError, match="appears 2 times"):
        read(go("F/x/10", "F/10/x"))


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        ("small_10 medium_100 large_1000", [10, 100, 1000]),
        ("f_1e3 f_1e4 f_1e6", [1000, 10**4, 10**6]),
        ("f(10) f(100) f(1_000)", [10, 100, 1000]),
        ("py3.9 py3.10 py3.11", [1]),
        ("f10**3 f10**4 f10**5", [1]),
    ],
)
def test_only_a_whole_number_at_the_end_of_a_name_is_a_size(read, names, sizes):
    assert read(go(*(f"A/b/{name}-8" for name in names.split()))).n_range.tolist() == sizes


def test_criterion_after_cargos_json(read):
    assert read('{"reason":"build-finished"}\n' + CRITERION).labels == read(CRITERION).labels


@pytest.mark.parametrize(
    ("name", "old", "new", "line"),
    [
        ("criterion", "1.0010 \u00b5s", "1.0010 ?s", 4),
        ("criterion", "sum/a long name/10\n", "", 3),
        ("go", "900 ns/op", "900 ?s/op", 7),
        ("go.json", '2750 ns/op\\n"}', "27", 7),
        ("cargo", "493.25", "493.2?", 6),
        ("google.txt", "1.25 us", "1.25 ?s", 11),
        ("pytest.txt", "4.0000 (2.00)", "4.0?00 (2.00)", 6),
        ("timeit", "900 ns", "900 ?s", 7),
        ("long", "b,10,2", "b;10;2", 4),
        ("long", "b,10,2", '"b,10,2', 4),
        ("long", "b,10,2", "# b,10,2", 4),
    ],
)
def test_a_garbled_result_is_named_with_its_line(read, name, old, new, line):
    assert any(f"line {line} (" in text for text in read(FILES[name].replace(old, new)).warnings)


def test_a_second_tools_results_are_not_dropped_in_silence(read):
    assert "those of cargo bench left out" in read(CRITERION + FILES["cargo"]).warnings[0]
    assert "those of a table left out" in read(GO + LONG).warnings[0]


def test_jmh_errors_under_a_decimal_comma(read):
    german = JMH_CSV.replace(",", ";").replace(".0", ",0").replace("99.9", "99,9")
    german = german.replace("86.1", "86,1").replace("0.5", "0,5").replace("8.25", "8,25")
    assert read(german).samples[0][0].error == read(JMH_CSV).samples[0][0].error > 0


def test_a_jmh_score_rounded_to_one_digit(read):
    assert not any("rounded" in text for text in read(JMH_CSV).warnings)
    assert any("rounded" in t for t in read(JMH_CSV.replace("20.000000", "0.000003")).warnings)


def test_pytest_namesakes_get_their_class_or_file(read):
    tests = ["a.py::TestA::test_f", "a.py::TestB::test_f", "a.py::test_g", "b.py::test_g"]
    result = read(pytest_file(*[(f"{test}[10]", {"n": 10}) for test in [*tests, "b.py::test_h"]]))
    assert result.labels == ("TestA::test_f", "TestB::test_f", *tests[2:], "test_h")


def test_pytest_objects_are_named_by_the_tests_id(read):
    runs = [
        (f"test_f[{name}-{n_id}]", {"f": f"UNSERIALIZABLE[<function f at 0x7f{place}0>]", "n": n})
        for place, name in enumerate(["quick", "by-hand", "<lambda>", "<lambda>"])
        for n, n_id in [(10, "few"), (1000, "1000")]
    ]
    assert read(pytest_file(*runs)).labels == ("quick", "by-hand", "<lambda>", "<lambda> (2)")


@pytest.mark.parametrize("size", [None, "n"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_a_counter_is_not_a_parameter(read, size, repeats):
    cells = [("a", 10, 1, 40), ("a", 100, 2, 700), ("b", 10, 3, 90), ("b", 100, 4, 300)]
    rows = [f"{k},{n},{t},{count + i}\n" for k, n, t, count in cells for i in range(repeats)]
    result = read("algorithm,n,time_ns,probes\n" + "".join(rows), size=size)
    assert nanoseconds(result) == {"a": [1, 2], "b": [3, 4]}
    assert result.warnings == ("These columns were not used: probes.",)


@pytest.mark.parametrize("blocks", [([4, 5], [4, 5]), ([4, 5], [4, 5, 6]), ([1, 2], [4, 8])])
def test_a_parameter_is_not_a_counter(read, blocks):
    rows = [f"{n},{b},1\n" for n, own in zip([10, 100], blocks, strict=True) for b in own]
    result = read("n,block,ms\n" + "".join(rows), size="n")
    assert (len(result.labels), result.warnings) == (len({*blocks[0], *blocks[1]}), ())


@pytest.mark.parametrize(
    ("headings", "labels", "unused"),
    [
        ("repeat_ns,tile_ns", {"repeat": 2, "tile": 3}, ""),
        ("mean_ns,sum_ns", {"mean": 2, "sum": 3}, ""),
        ("implicit_ns,explicit_ns", {"implicit": 2, "explicit": 3}, ""),
        ("algo1_ns,algo2_ns", {"algo1": 2, "algo2": 3}, ""),
        ("cpu_ns,gpu_ns", {"cpu": 2, "gpu": 3}, ""),
        ("x\u00b2_ns,x2_ns", {"x\u00b2": 2, "x2": 3}, ""),
        ("cpu_time_ns,wall_time_ns", {"wall_time": 3}, "cpu_time_ns"),
        ("mean_ns,median_ns", {"median": 3}, "mean_ns"),
        ("time_ns,seconds", {"time": 2}, "seconds"),
        ("time_ns,setup_ns", {"time": 2}, "setup_ns"),
        ("a_ns,a_std_ns", {"a": 2}, "a_std_ns"),
        ("std_sort_ns,radix_ns", {"std_sort": 2, "radix": 3}, ""),
        ("mean_filter_ns,median_filter_ns", {"mean_filter": 2, "median_filter": 3}, ""),
        ("mean_ns,ci_low_ns", {"mean": 2}, "ci_low_ns"),
        ("p99.9_ns,mean_ns", {"mean": 3}, "p99.9_ns"),
        ("time,duration_ns", {"duration": 3}, "time"),
        ("S,elapsedNs", {"elapsed": 3}, "S"),
        ("a_ns_per_op,a_mb_s", {"a": 2}, "a_mb_s"),
        ("a_ns,probe_count", {"a": 2}, "probe_count"),
        ("a_ns,probes", {"a": 2}, "probes"),
        ("a_ns,items/s", {"a": 2}, "items/s"),
    ],
)
def test_each_column_is_a_kernel_or_named_as_left_out(read, headings, labels, unused):
    result = read(f"n,{headings}\n1,2,3\n10,20,30\n100,200,300\n")
    assert nanoseconds(result) == {k: [t, 10 * t, 100 * t] for k, t in labels.items()}
    assert [text.endswith(f": {unused}.") for text in result.warnings] == [True] * bool(unused)


@pytest.mark.parametrize(
    ("column", "values"),
    [("index", "btree hash"), ("round", "10 14"), ("dev", "cpu cuda"), ("fill_ratio", "0.1 0.9")],
)
def test_a_parameter_with_the_name_of_a_repeat_or_a_statistic(read, column, values):
    rows = [f"{value},{n},{t}\n" for t, value in enumerate(values.split(), 1) for n in (1, 2, 3)]
    assert list(nanoseconds(read(f"{column},n,ns\n" + "".join(rows))).values()) == [
        [1] * 3,
        [2] * 3,
    ]


def test_words_among_times_do_not_become_labels(read):
    text = "| n | a (ns) | b (ns) |\n| 1 | 1 | **2** ns |\n| 2 | 3 | OOM |\n| 3 | 4 | OOM |\n"
    np.testing.assert_equal(nanoseconds(read(text)), {"a": [1, 3, 4], "b": [2, np.nan, np.nan]})
    with pytest.raises(ValueError, match="line 3, '<1' is not a number"):
        read(text.replace("OOM", "<1"))


@pytest.mark.parametrize(
    "text",
    [
        "|name|n|ns|\n|a|1|1|\n| |2|2|\n|b|1|3|\n| |2|4|\n",
        "| | 1 | 2 |\n|a|1 ns|2 ns|\n|b|3 ns|4 ns|\n",
        "Method,Mean,N\na,1 ns,1\na,2 ns,2\nb,3 ns,1\nb,4 ns,2\n",
        "Benchmark Time(ns) CPU(ns) Iterations\na/1  1 9 9\na/2  2 9 9\nb/1  3 9 9\nb/2  4 9 9\n",
    ],
)
def test_tables_that_leave_things_unsaid(read, text):
    assert nanoseconds(read(text)) == {"a": [1, 2], "b": [3, 4]}


def test_a_figure_that_describes_each_kernel_is_not_the_size(read):
    result = read("name,ns,compressed_size\na,1,900\nb,2,700\n")
    assert nanoseconds(result) == {"a": [1], "b": [2]}
    assert "compressed_size" in result.warnings[0]


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("n = 1\n%timeit f\n@\nNow for n = 9:\n%timeit g\n@", [("f", 1), ("g", 9)]),
        ("n = 1\n%timeit f\nn = 9\n%timeit g\n@\n@", [("f", 1), ("g", 9)]),
        ("f\nn = 1\n@\nn = 9  # large\n@", [("f", 1), ("f", 9)]),
        ("for n in ns:\n  %timeit f(n)\nf n=1\n@\nf n=9\n@", [("f", 1), ("f", 9)]),
        ("%timeit a[..., 0] == '$'\nRuntimeWarning: x\n@  # 19x faster", [("a[..., 0] == '$'", 1)]),
        ("%timeit f\n# output: @", [("f", 1)]),
        ("IDA*: @\nC#: @", [("IDA*", 1), ("C#", 1)]),
        ("%%timeit\nx = 0\nf(axis=1)\n@", [("x = 0; f(axis=1)", 1)]),
        ("f\nThe slowest run took long. A result is being cached. @", [("f", 1)]),
    ],
)
def test_timeit_keeps_each_statement_with_its_size(read, text, times):
    result = read(text.replace("@", f"1 s +- 1 ms {EACH}"))
    rows, columns = np.nonzero(np.isfinite(result.timings_s))
    assert [
        (result.labels[r], result.n_range[c]) for r, c in zip(rows, columns, strict=True)
    ] == times


@pytest.mark.parametrize("change", ["n *= 100", "n = len(a)", "n = 1 million"])
def test_timeit_refuses_a_size_that_it_cannot_work_out(read, change):
    result = f"%timeit f\n1 s +- 1 ms {EACH}\n"
    with pytest.raises(ValueError, match="among its numbers"):
        read(f"n = 1\n{result}{change}\n{result}")


@pytest.mark.parametrize(
    ("line", "size"),
    [("n = 10 ** 3", 1000), ("n = 5 * 1000", 5000), ("n = 1 << 10", 1024), ("n=2*10**3", 2000),
     ("n, m = 30, 40", 30), ("--- n = 10 000 ---", 10_000)],
)  # fmt: skip
def test_timeit_reads_all_of_a_size(read, line, size):
    assert read(f"{line}\n%timeit f\n1 s +- 1 ms {EACH}\n").n_range.tolist() == [size]


@pytest.mark.parametrize("value", ["10 + 5", "100 // 3", "2 * m", "64 - 1", "3 if x else 4"])
def test_timeit_takes_no_part_of_a_formula_for_the_size(read, value):
    result = f"%timeit f\n1 s +- 1 ms {EACH}\n"
    with pytest.raises(ValueError, match="among its numbers"):
        read(f"n = {value}\n{result}n = 1000\n{result}")


@pytest.mark.parametrize("printed", [1, 0])
def test_timeits_echo_is_no_second_result(read, printed):
    line = f"2 ns +- 1 ps {EACH}"
    text = "%timeit -o f\n" + f"{line}\n" * printed + f"Out[1]: <TimeitResult : {line}>\n"
    assert nanoseconds(read(text)) == {"f": [2]}


@pytest.mark.parametrize(
    "line",
    [
        "FAILED t.py::test_sum[my loop-10] - assert 1 == 2",
        "t.py::TestA::test_sum[my loop-10] FAILED [ 50%]",
        "_____ TestA.test_sum[my loop-10] _____",
    ],
)
def test_a_failed_test_does_not_compete(read, line):
    result = read(f"{PYTEST_CONSOLE}{line}\n")
    assert result.labels == ("test_sum[numpy]",)
    assert result.warnings == ("Left out for failing: test_sum[my loop-10].",)


def test_numpys_integers_are_sizes(read):
    asv = {**ASV, "results": {"time_a": [[1, 2], [["np.int64(16)", "np.int64(32)"]]]}}
    runs = [(f"test_f[{n}]", {"n": f"UNSERIALIZABLE[np.int64({n})]"}) for n in (16, 32)]
    assert read(asv).n_range.tolist() == read(pytest_file(*runs)).n_range.tolist() == [16, 32]


@pytest.mark.parametrize(("version", "size"), [("old", "rows"), ("new", "size")])
def test_asv_takes_names_only_from_the_same_version(tmp_path, version, size):
    (tmp_path / "box").mkdir()
    run = {**ASV, "result_columns": ["result", "params", "version"]}
    run["results"] = {"time_a": [[1, 2], [["16", "32"]], "old"]}
    index = {"time_a": {"param_names": ["rows"], "version": version}}
    for name, content in {"benchmarks": index, "box/machine": {}, "box/abc": run}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    assert pk.load(tmp_path / "box/abc.json").xlabel == size


def test_memory_and_cpu_time_are_no_kernels(read):
    rows = "a,8,1,0.9,0.1,5324\na,64,2,1.9,0.1,6000\nb,8,3,2.9,0.1,900\nb,64,4,3.9,0.1,9000\n"
    result = read("Allocator,MaxSize,RealTime,UserTime,SysTime,MemoryKB\n" + rows)
    assert (result.labels, result.xlabel) == (("a", "b"), "MaxSize")
    assert result.timings_s.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("heading", ["Variance (s\u00b2)", "Lines of code"])
def test_what_describes_each_program_is_not_the_size(read, heading):
    result = read(f"Program,Avg Time (s),{heading}\na,1,0.5\nb,2,0.25\nc,3,4\n")
    assert (result.labels, result.timings_s.tolist()) == (("a", "b", "c"), [[1], [2], [3]])


def test_columns_without_a_unit_are_times_when_named(read):
    result = read("x,numpy,mine,heap\n1,2,3,70\n10,20,30,900\n", time=["numpy", "mine"], size="x")
    assert (result.labels, result.timings_s.tolist()) == (("numpy", "mine"), [[2, 20], [3, 30]])


@pytest.mark.parametrize("added", ["pkg: b\nBenchmarkF/8 9 70 ns/op", "BenchmarkG/x/8 9 70 ns/op"])
def test_a_new_benchmark_does_not_rename_the_old_ones(tmp_path, added):
    old = "pkg: a\nBenchmarkF/8 9 10 ns/op\n"
    (tmp_path / "old").write_text(old)
    (tmp_path / "new").write_text(f"{old.replace('10', '20')}{added}\n")
    (change,) = pk.compare(tmp_path / "old", tmp_path / "new").changes
    assert change.ratio == pytest.approx(2)


@pytest.mark.parametrize("retyped", ["a b ", "a\xa0b", "a b\xa0"])
def test_a_stray_space_makes_no_second_kernel(read, retyped):
    own = own_csv.write(pk.Result(["a b"], [1, 2, 3], [[1.0, 2.0, 3.0]]))
    for text in (own, "kernel,n,s\na b,1,1\na b,2,2\na b,3,3\n"):
        assert read(text.replace("a b", retyped, 1)).labels == ("a b",)


def test_saved_labels_that_differ_in_a_space_stay_apart(read):
    text = own_csv.write(pk.Result(["a", "a "], [1, 2], [[1.0, 2.0], [3.0, np.nan]]))
    assert read(text).labels == ("a", "a ")


def test_own_csv_tells_that_it_lost_rows(read):
    lines = own_csv.write(pk.Result(["a"], [1, 2, 3], [[1.0, 2.0, 3.0]])).splitlines(True)
    assert "only 1 of the 3 rows" in read("".join(lines[:2])).warnings[0]
    assert [warning.kind for warning in read("".join(lines)).warnings] == ["csv"]


def test_too_many_lists_are_refused_before_they_are_built(read, monkeypatch):
    monkeypatch.setattr(source, "MOST_CONTAINERS", 100)
    with pytest.raises(ValueError, match="limit of 100 JSON lists"):
        read([[]] * 100)


def test_what_go_benchmarks_print_is_not_configuration(read):
    result = read("elements: 30\nBenchmarkF/1 9 1 ns/op\nelements: 60\nBenchmarkF/2 9 2 ns/op\n")
    assert (result.n_range.tolist(), "elements" in result.warnings[0]) == ([1, 2], True)
    verbose = "BenchmarkF\nsum: 1\nBenchmarkF 9 1 ns/op\nsum: 2\nBenchmarkF 9 3 ns/op\n"
    assert nanoseconds(read(verbose)) == {"F": [2]}


def test_the_times_of_a_ci_log_are_passed_over(read):
    lines = ["pkg: a", "BenchmarkF 9 1 ns/op", "pkg: b", "BenchmarkF 9 2 ns/op"]
    result = read("".join(f"2024-01-01T10:00:0{i}.5Z {line}\n" for i, line in enumerate(lines)))
    assert nanoseconds(result) == {"a": [1], "b": [2]}


@pytest.mark.parametrize("name", ["go", "google.txt"])
def test_two_runs_in_one_file_are_pooled_only_with_a_warning(read, name):
    assert any("several runs" in text for text in read(FILES[name] * 2).warnings)
    assert not any("several runs" in text for text in read(FILES[name]).warnings)


def test_google_benchmarks_that_are_called_mean_or_have_short_sizes(read):
    names = ["Stats/rolling_mean", "Stats/rolling_median"]
    assert read(google(*[(name, 1) for name in names])).labels == ("rolling_mean", "rolling_median")
    assert read(google(("f/2k", 1), ("f/9.76562k", 1))).n_range.tolist() == [2048, 10_000]
    assert read(google(("f/1k", 1), ("f/10k", 1))).n_range.tolist() == [1000, 10_000]


def test_a_log_with_no_break_spaces(read):
    text = FILES["jmh.txt"]
    assert nanoseconds(read(text.replace(" ", "\xa0"))) == nanoseconds(read(text))


def test_a_column_of_units(read):
    assert nanoseconds(read("name,wall_time,wall_unit\na,2,us\n")) == {"a": [2000]}
    assert nanoseconds(read("name,time,unit\na,2,us\nb,3,ns\n")) == {"a": [2000], "b": [3]}


def test_a_time_that_was_chosen_is_a_parameter(read):
    result = read("n,delay_ms,time_ns\n1,5,1\n1,6,2\n2,5,3\n2,6,4\n")
    assert nanoseconds(result) == {"delay_ms=5": [1, 3], "delay_ms=6": [2, 4]}


def test_labels_stay_as_written(read):
    rows = "".join(f"| {label} | 1 |\n" for label in ["IDA*", "IDA", "**A***", "`*args`", r"B\*"])
    assert read(f"| name | ms |\n|-|-|\n{rows}").labels == ("IDA*", "IDA", "A*", "*args", "B*")
    result = read('kernel,n,ms\n#pragma omp,10,2\n"two\n\nlines, ""quoted""",10,3\n# a remark\n')
    assert (result.labels, result.warnings) == (("#pragma omp", 'two\n\nlines, "quoted"'), ())


def test_versions_are_not_numbers(read):
    text = "python,n,ns\n3.1,1,1\n3.10,1,2\n3.1,2,3\n3.10,2,4\n"
    assert nanoseconds(read(text)) == {"python=3.1": [1, 3], "python=3.10": [2, 4]}
    assert read(text, where={"python": "3.10"}).timings_s.shape == (1, 2)
    assert read("python,ns\n3.9,1\n3.10,2\n").labels == ("python=3.9", "python=3.10")
    assert read("python,ns\n3.1,1\n3.10,2\n").labels == ("python=3.1", "python=3.10")


def test_a_last_cell_that_looks_cut_short(read):
    text = "n,ms\n1,0.125\n2,0.250\n3,0.375\n4,0.500"
    assert read(text).warnings == ()
    assert "may be cut short" in read(text[:-2]).warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_in_every_encoding(tmp_path, read, encoding, pack):
    for text in FILES.values():
        saved = text.replace("\u03bc", "\u00b5").replace("\n", "\r\n").encode(encoding)
        (tmp_path / "saved").write_bytes(pack(saved))
        np.testing.assert_equal(nanoseconds(pk.load(tmp_path / "saved")), nanoseconds(read(text)))


@pytest.mark.parametrize("name", ["criterion", "timeit", "bdn.md"])
def test_a_lone_micro_sign_in_a_code_page_never_gives_a_wrong_time(read, name):
    text = FILES[name].replace("\u03bc", "\u00b5")
    try:
        result = read(text, "cp1252")
    except ValueError as error:
        told = [str(error)]
    else:
        told, times = result.warnings, result.timings_s
        assert set(times[np.isfinite(times)]) <= set(read(text).timings_s.flat)
    assert any("save it as UTF-8" in each for each in told)


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("cp1252", "s\u00e9rie"), ("cp1251", "\u0431\u044b\u0441\u0442\u0440\u0430\u044f")],
)
def test_a_code_page_is_read_and_named(read, encoding, label):
    result = read(f"kernel;time (\u00b5s)\n{label};0,5\n", encoding)
    assert (nanoseconds(result), result.warnings[0].kind) == ({label: [500]}, "encoding")


@pytest.mark.parametrize(
    "content",
    [
        b'{"event": 1}\n{"event": 2}\n',
        b"{'written': 'by Python'}",
        b'{"results": [1]}',
        b"<?xml version='1.0'?><testsuite/>",
        b"def f(a, b):\n    return g(a, 1, 2)\nf(1, 2, 3, 4)\n",
        b"apples, pears\n1, 2\n1, 2, 3\n",
        b"PK\x03\x04\x14\0\0\0\x08\0\xa5\xff",
    ],
)
def test_an_unknown_kind_is_called_unknown(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=r"unknown kind.*pyperf.*%timeit") as refusal:
        pk.load(tmp_path / "file")
    assert not any(word in str(refusal.value) for word in ("damaged", "picture", "cells"))


def test_the_limit_holds_for_what_gzip_unpacks(tmp_path, monkeypatch):
    packed = gzip.compress(LONG.encode() + b"\n" * 10_000)
    (tmp_path / "file").write_bytes(packed[:-9])
    with pytest.raises(ValueError, match="gzip data is cut short"):
        pk.load(tmp_path / "file")
    monkeypatch.setattr(source, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="larger than the limit"):
        pk.load(tmp_path / "file")


def test_own_csv_is_limited_only_in_cells_that_it_has_no_row_for(read, monkeypatch):
    monkeypatch.setattr(own_csv, "MOST_CELLS", 8)
    text = own_csv.write(pk.Result(list("abc"), [1, 2, 3], np.eye(3) + 1))
    assert read(text).timings_s.shape == (3, 3)
    with pytest.raises(ValueError, match="9 cells, not all of them with a row"):
        read("".join(line for line in text.splitlines(True) if ",1.0," not in line))


def test_too_many_cells_are_refused_before_they_are_read(read):
    text = "n," + ",".join(f"k{i}_ms" for i in range(500)) + "\n"
    text += "".join(f"{n}{',1 oops' * 500}\n" for n in range(401))
    with pytest.raises(ValueError, match="200,500 cells"):
        read(text)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_whatever_saves_loads(tmp_path, suffix):
    result = pk.Result(["a"], [1, 2], [[1.0, 2.0]], work=[2.0**128, 2.0**256])
    result.save(tmp_path / f"run.{suffix}")
    assert pk.load(tmp_path / f"run.{suffix}").work.tolist() == [2.0**128, 2.0**256]
    with pytest.raises(ValueError, match="could not be loaded again: a time"):
        pk.Result(["a"], [1], [[1e-200]]).save(tmp_path / f"tiny.{suffix}")
    assert not (tmp_path / f"tiny.{suffix}").exists()


def test_an_escape_character_in_a_mark_leaves_svg_well_formed(tmp_path):
    result = pk.Result(["a"], [1, 100], [[1.0, 2.0]], marks=[("L\x1b[1m$1", 10)])
    result.save(tmp_path / "run.svg")
    assert ElementTree.parse(tmp_path / "run.svg").getroot().tag.endswith("svg")
    result.save(tmp_path / "run.json")
    assert json.loads((tmp_path / "run.json").read_text())["marks"] == {"L\x1b[1m$1": 10}
