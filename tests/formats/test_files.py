import csv
import json
import math
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from perfkit._formats import load, save, source
from perfkit._machine.facts import Machine
from perfkit._results import Result, Samples
from perfkit._results.map import Map
from tests.simulation import LINEAR, SimulatedMachine

SAMPLE = Path(__file__).with_name("result-v1.json")
HOSTILE = ["=1+1", "<script>alert(1)</script>", "$x_$", '\'é, "q"\nnext']


@pytest.fixture(scope="module")
def result():
    costs = dict(zip(HOSTILE, [*LINEAR.values(), lambda n: 9 * n, lambda n: 7 * n], strict=True))
    swept = SimulatedMachine(noise=0.02).sweep(
        costs, [10**3, 10**4, 10**6], bytes=lambda n: 8 * n, max_time=5e-5 * 1.5
    )
    return replace(
        swept,
        title="</title><script>",
        warnings=["<script>"],
        machine=Machine("@<script>", "cpu", 2, 2, "Linux", {"<script>": "1"}),
        peak_bytes=[[1.0, math.nan, 3.0]] * 4,
    )


def numbers(result):
    arrays = (result.n_range, result.work, result.flops, result.bytes, result.peak_bytes)
    cells = [(c.seconds, c.visits, c.rounds, c.error) for row in result.samples for c in row]
    return result.labels, [a is not None and (a.dtype, a.tobytes()) for a in arrays], cells


@pytest.mark.parametrize("suffix", [".json", ".csv", ".JSON"])
def test_numbers_come_back_exactly(result, tmp_path, suffix):
    save(result, tmp_path / f"run{suffix}")
    loaded = load((tmp_path / f"run{suffix}").rename(tmp_path / "any name"))
    assert numbers(loaded) == numbers(result)
    assert loaded.verdict == result.verdict
    if suffix != ".csv":
        assert (repr(loaded), loaded.machine) == (repr(result), result.machine)


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_a_map_comes_back(result, tmp_path, suffix):
    slices = [result, replace(result, samples=result.samples[::-1])]
    save(Map([0.1, 0.5], slices, ylabel="density"), tmp_path / f"map{suffix}")
    loaded = load(tmp_path / f"map{suffix}")
    assert loaded.y_range.tolist() == [0.1, 0.5]
    assert list(map(numbers, loaded.slices)) == list(map(numbers, slices))
    assert loaded.ylabel == ("density" if suffix == ".json" else "y")


def test_a_version_1_file_opens_whole():
    loaded = load(SAMPLE)
    assert (loaded.labels, loaded.title, loaded.xlabel) == (("loop", "numpy"), "Sum", "rows")
    assert loaded.machine == Machine("ada", "EPYC", 4, 2, "Linux x86_64", {"numpy": "2.1.0"})
    assert (loaded.warnings, loaded.noise_band, loaded.interrupted) == (("Busy.",), 0.05, True)
    per_size = (loaded.n_range, loaded.work, loaded.flops, loaded.bytes)
    assert [a.tolist() for a in per_size] == [[10, 1000], [20, 2000], [9, 999], [80, 8000]]
    np.testing.assert_array_equal(loaded.peak_bytes, [[64, math.nan], [96, 8096]])
    assert numbers(loaded)[2] == [
        ((1e-6, 1.25e-6), (0, 1), (0, 1), None),
        ((), None, None, None),
        ((3e-6, 3.5e-6), (0, 1), (0, 1), None),
        ((4e-6,), None, None, 1e-7),
    ]


def test_the_other_files_of_version_1_open_whole():
    sweep, found = load(SAMPLE), load(SAMPLE.with_name("map-v1.json"))
    assert numbers(load(SAMPLE.with_suffix(".csv"))) == numbers(sweep)
    assert (found.y_range.tolist(), found.ylabel) == ([0.1, 0.5], "density")
    assert numbers(found.slices[0]) == numbers(sweep)
    assert [(each, each.kind) for each in found.warnings] == [("Busy.", "other")]


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_a_version_2_file_opens_whole(suffix):
    sample = SAMPLE.with_name(f"result-v2{suffix}")
    loaded = load(sample)
    cell = loaded.samples[0][0]
    assert cell.processes == (("pa", 1.7e9), ("pa", 1.7e9), ("pb", 1.7e9 + 300.5))
    assert (cell.cpu_seconds, cell.page_faults) == ((1e-6, 1.2e-6, 1.1e-6), (0, 0.25, 0))
    if suffix == ".json":
        (warning,) = loaded.warnings
        assert vars(warning) == {
            "kind": "failed",
            "kernels": ("loop",),
            "sizes": (1000,),
            "cause": "KeyError",
        }


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_a_version_3_file_opens_whole(suffix):
    loaded = load(SAMPLE.with_name(f"cases-v3{suffix}"))
    assert list(loaded) == ["=random", "sorted"]
    cell = loaded["sorted"].samples[0][0]
    assert (cell.gc_seconds, cell.data_bytes, cell.dtype) == ((0, 2e-7), 160, "float32")
    if suffix == ".json":
        assert (loaded.title, loaded["sorted"].machine.caches) == ("Sorting", (32768, 1048576))
        assert loaded["sorted"].roofs.rows[0] == ("L1 cache", 1, 2e11, 32768)
    assert (cell.waited_seconds, loaded["sorted"].timings_s[0, 0]) == (None, cell.median)
    assert "times are medians" in loaded.verdict


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_a_version_4_file_opens_whole_and_is_written_as_it_is(tmp_path, suffix):
    loaded = load(sample := SAMPLE.with_name(f"result-v4{suffix}"))
    (serial,), (threaded,) = loaded.samples
    assert (serial.waited_seconds, loaded.timings_s[0, 0]) == ((0, 0.003, 0), pytest.approx(0.0012))
    assert (threaded.helper_seconds, threaded.load_seconds) == ((0.0005,) * 3, (0.002,) * 3)
    assert "other programs were using the cores" in loaded.verdict
    save(loaded, tmp_path / sample.name)
    assert (tmp_path / sample.name).read_text() == sample.read_text()


V2_JSON, V2_CSV = "result-v2.json", "result-v2.csv"
V3_JSON, V3_CSV = "cases-v3.json", "cases-v3.csv"


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        (V2_JSON, "[0, 0, 1]", "[0, 0, -1]", "not among the 2"),
        (V2_JSON, "0.25", "-1", "page_faults must be finite and not negative"),
        (V2_JSON, '"kind": "failed"', '"kind": 3', "warnings[0].kind holds 3"),
        (V2_CSV, ",pb,", ",,", "process is empty or missing"),
        (V3_JSON, '"name": "sorted"', '"name": "=random"', "two of its cases have the same name"),
        (V3_JSON, '"name": "memory"', '"name": "disk"', "'memory' on one thread is missing"),
        (V3_JSON, "200000000000.0", "0", "'L1 cache' must be positive"),
        (V3_JSON, '"data_bytes": 160', '"data_bytes": -1', "data_bytes must be positive"),
        (V3_CSV, "2e-07,160", "2e-07,161", "data_bytes is 160 at line 2 but 161"),
    ],
)
def test_damage_to_the_fields_of_later_versions_is_named(tmp_path, name, old, new, cause):
    text = SAMPLE.with_name(name).read_text()
    (tmp_path / "run").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=re.escape(cause)):
        load(tmp_path / "run")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_json_as_editors_save_it(tmp_path, encoding):
    text = json.dumps(json.loads(SAMPLE.read_text()), indent="\t", sort_keys=True)
    (tmp_path / "run").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert numbers(load(tmp_path / "run")) == numbers(load(SAMPLE))


def test_csv_with_semicolons_and_decimal_commas(tmp_path):
    path = tmp_path / "run.csv"
    save(load(SAMPLE), path)
    path.write_text("Title\n" + path.read_text().replace(",", ";").replace(".", ",") + ";;\n")
    assert numbers(load(path)) == numbers(load(SAMPLE))


def test_csv_from_a_spreadsheet_that_took_exponents_for_text(tmp_path):
    path = tmp_path / "run.csv"
    save(load(SAMPLE), path)
    text = path.read_text().replace(",", ";").replace("noise_band", "Noise Band")
    path.write_text(re.sub(r"\.(?=\d+;)", ",", text))
    assert numbers(load(path)) == numbers(load(SAMPLE))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 5', "newer perfkit"),
        ('"sizes"', '"sises"', "sizes is missing"),
        ("1.25e-06", '"fast"', "kernels[0].samples[0].seconds[1] holds 'fast'"),
        ("1.25e-06", "NaN", "kernels[0].samples[0], a time must be positive"),
        ("1.25e-06", "1" * 400, "too large"),
        ("1.25e-06", "1.25e-06,", "damaged at line"),
        ("[10, 1000]", "[1000, 10]", "in order"),
        ('"xlabel"', '"title"', "'title' appears twice"),
        ("perfkit-result", "other", "no result that perfkit knows"),
        ("  ]\n}", "", "cut short"),
    ],
)
def test_damage_is_named(tmp_path, old, new, cause):
    (tmp_path / "run.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(ValueError, match=rf"cannot load .*run\.json: .*{re.escape(cause)}"):
        load(tmp_path / "run.json")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"[" * 10**5, "nested"),
        (b"<p>", "unknown kind"),
    ],
    ids=["empty", "picture", "deep", "page"],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "run").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "run")


def test_a_refused_save_leaves_the_old_file(result, tmp_path, monkeypatch):
    path = tmp_path / "run.json"
    path.write_text("old" * 50)
    monkeypatch.setattr(source, "MOST_BYTES", 100)
    with pytest.raises(ValueError, match="limit"):
        load(path)
    with pytest.raises(ValueError, match="limit"):
        save(result, path)
    with pytest.raises(ValueError, match="must end in"):
        save(result, tmp_path / "run.pkl")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old" * 50]


@pytest.mark.parametrize("label", ["=1+1", "+a", "-a", "@a", " =a", "\t=a"])
def test_csv_holds_no_formula(tmp_path, label):
    save(Result([label], [1], [[Samples([1.0])]]), tmp_path / "run.csv")
    with (tmp_path / "run.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["kernel"] == f"'{label}"


def test_the_report_is_self_contained_and_inert(result, tmp_path):
    save(result, tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert re.findall(r'(?:src|href)="(\w*)', page) == ["data"] * 4
    assert all(text in page for text in ("Warning:", "fixed overhead", "added time", "Linux"))


def test_the_report_keeps_slices_whose_rounded_values_are_the_same(result, tmp_path):
    save(Map([0.100001, 0.100002], [result] * 2), tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text(encoding="utf-8")
    assert re.findall("<summary>y = (.*?)<", page) == ["0.100001", "0.100002"]


@pytest.mark.parametrize("as_map", [False, True])
def test_pictures(result, tmp_path, as_map):
    for suffix in ("png", "svg", "html"):
        save(Map([1, 2], [result] * 2) if as_map else result, tmp_path / f"run.{suffix}")
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(tmp_path / "run.svg").getroot().tag.endswith("svg")
    assert "<script" not in (tmp_path / "run.html").read_text(encoding="utf-8")


def test_two_hosts_share_a_plot_in_a_new_process(tmp_path, python):
    expected = {}
    for seed, host in enumerate(["ada", "bob"]):
        swept = SimulatedMachine(seed, noise=0.02).sweep(LINEAR, [10**3, 10**4, 10**6])
        save(replace(swept, machine=Machine(host)), tmp_path / f"{host}.json")
        expected |= {
            f"{k} (machine {seed + 1})": t
            for k, t in zip("AB", swept.timings_s.tolist(), strict=True)
        }
    program = """
        import json, os
        from perfkit._formats import load
        ax = None
        for host in ("ada", "bob"):
            ax = load(os.path.join(os.environ["RUNS"], host + ".json")).plot(ax=ax)
        curves = {line.get_label(): line for line in ax.lines}
        names = [text.get_text() for text in ax.get_legend().get_texts()]
        assert len({(curves[n].get_color(), curves[n].get_linestyle()) for n in names}) == 4
        print(json.dumps({name: list(curves[name].get_ydata()) for name in names}))
    """
    assert json.loads(python(program, RUNS=str(tmp_path), MPLBACKEND="agg")) == expected


def test_csv_with_moved_columns_and_spaces(tmp_path):
    path = tmp_path / "run.csv"
    save(load(SAMPLE), path)
    lines = path.read_text().splitlines()
    path.write_text("\n".join(", ".join(line.split(",")[::-1]) for line in lines))
    assert numbers(load(path)) == numbers(load(SAMPLE))


@pytest.mark.parametrize("name", ["result-v1.json", "map-v1.json", "cases-v3.json"])
@pytest.mark.parametrize("above", ["// a note\n", "```json\n"])
def test_text_before_the_json_is_named_as_the_cause(tmp_path, name, above):
    path = tmp_path / name
    path.write_text(above + SAMPLE.with_name(name).read_text(encoding="utf-8"), encoding="utf-8")
    with pytest.raises(ValueError, match="other text before perfkit's JSON"):
        load(path)


def test_a_point_among_decimal_commas_is_refused_with_the_reason(tmp_path):
    path = tmp_path / "run.csv"
    save(load(SAMPLE), path)
    text = path.read_text().replace(",", ";").replace(".", ",")
    path.write_text(text.replace(";1000;", ";1.000;"))
    with pytest.raises(ValueError, match=r"size is '1\.000', .* with decimal commas"):
        load(path)


def test_a_table_may_quote_the_name_of_the_json_format(tmp_path):
    path = tmp_path / "run.csv"
    path.write_text('kernel,size,time (ms)\n"perfkit-result",10,1\n"perfkit-result",20,2\n')
    assert load(path).labels == ("perfkit-result",)
