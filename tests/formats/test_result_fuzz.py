"""A damaged result file is refused clearly, or gives a result on which everything works."""

import csv
import json
import re
from functools import partial

import numpy as np
import pytest

import perfkit as pk
from perfkit._formats import own_csv, own_json
from perfkit._machine.text import one_line
from perfkit._results import Samples
from tests.formats.samples import FILES
from tests.formats.test_files import SAMPLE, numbers
from tests.fuzzing import damaged, fuzz, require_clear

pytestmark = pytest.mark.slow

WORDED = (json.JSONDecodeError, UnicodeDecodeError, RecursionError, csv.Error)


def own_files():
    latest = pk.load(SAMPLE.with_name("result-v2.json"))
    sizes = np.array([10, 100, 1000, 10_000])
    cells = [
        [Samples([t, 1.01 * t, 0.99 * t, t], [0, 0, 1, 2], range(4)) for t in times.tolist()]
        for times in (1e-9 * sizes, 2e-7 + 5e-10 * sizes)
    ]
    result = pk.Result(["a", "b"], sizes, cells, work=8 * sizes, marks=[("L1", 400)])
    map_ = pk.Map([1, 4], [result, pk.Result(result.labels, sizes, cells[::-1])])
    return {
        f"{name}.{suffix}": module.write(data)
        for name, data in [
            ("v1", pk.load(SAMPLE)),
            ("v2", latest),
            ("v3", pk.load(SAMPLE.with_name("cases-v3.json"))),
            ("sweep", result),
            ("map", map_),
        ]
        for suffix, module in [("json", own_json), ("csv", own_csv)]
    }


SEEDS = own_files() | FILES
CRITERION_FILES = {
    "benchmark.json": '{"full_id": "g/f/8"}',
    "sample.json": '{"iters": [2, 4], "times": [20, 60]}',
    "raw.csv": "group,sample_measured_value,unit,iteration_count\ng,20,ns,2\ng,60,ns,4\n",
    "estimates.json": '{"mean": {"point_estimate": 12.5, "standard_error": 0.5}}',
}


def sweeps_in(loaded):
    return (
        list(loaded.values())
        if isinstance(loaded, pk.Cases)
        else getattr(loaded, "slices", [loaded])
    )


def check_load(path, scratch, **options):
    try:
        loaded = pk.load(path, **options)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017 - either outcome may be right
        require_clear(error, WORDED)
        return "refused"
    assert one_line(loaded.answer) in repr(loaded)
    sweeps = sweeps_in(loaded)
    for sweep in sweeps:
        assert len(sweep.table().rows) == sweep.timings_s.size
        assert all(c.low <= c.size <= c.high for c in sweep.crossovers())
        assert not (sweep.low_s > sweep.high_s).any()
    for name in ("again.json", "again.csv"):
        loaded.save(scratch / name)
        again = pk.load(scratch / name)
        for before, after in zip(sweeps, sweeps_in(again), strict=True):
            assert numbers(after)[1:] == numbers(before)[1:]
            # CSV can only spell out half of a surrogate pair.
            assert after.labels == before.labels or r"\ud800" in ascii(before.labels)
    return "loaded"


def check_file(content, scratch, rng, **options):
    (scratch / "damaged").write_bytes(damaged(content, rng))
    return check_load(scratch / "damaged", scratch, **options)


def check_folder(scratch, rng):
    folder = scratch / "criterion" / "new"
    folder.mkdir(parents=True, exist_ok=True)
    for file in folder.iterdir():
        file.unlink()
    names = ["benchmark.json", rng.choice(list(CRITERION_FILES))]
    for name in names:
        (folder / name).write_text(CRITERION_FILES[name])
    victim = folder / rng.choice(names)
    victim.write_bytes(damaged(victim.read_bytes(), rng))
    return check_load(folder.parent, scratch)


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files(name, tmp_path):
    outcomes = fuzz(partial(check_file, SEEDS[name].encode(), tmp_path), 80)
    assert set(outcomes) == {"loaded", "refused"}


def cut_or_with_a_line_changed(text, rng):
    lines = text.splitlines(keepends=True)
    at = rng.randrange(len(lines))
    changed = [*lines[:at], *lines[at : at + 1] * rng.choice([0, 2]), *lines[at + 1 :]]
    return rng.choice([text[: rng.randrange(len(text))], "".join(changed)])


def timed(result, medians=True):
    """Each time with its label and size."""
    return {
        (label, size, time)
        for label, row in zip(result.labels, result.samples, strict=True)
        for size, cell in zip(result.n_range.tolist(), row, strict=True)
        for time in (*cell.seconds, *([cell.median] if medians else []))
    }


def check_values(name, right, scratch, rng):
    text = cut_or_with_a_line_changed(FILES[name], rng)
    (scratch / "changed").write_text(text, encoding="utf-8")
    try:
        result = pk.load(scratch / "changed")
    except ValueError as error:
        require_clear(error, WORDED)
        return "refused"
    if {w.kind for w in result.warnings} - {w.kind for w in right.warnings}:
        return "warned"
    left_out = re.findall(r"Left out for having no .*?: (.*)\.", " ".join(right.warnings))
    # With fewer rows, a label may say more or less, and a size may stay inside it.
    for label, size, time in timed(result, medians=False):
        rivals = [other for other in right.labels if other == label]
        assert label in left_out or any(
            time == pytest.approx(t, rel=1e-9, abs=0)
            and (size == n or not result.xlabel)
            and (not rivals or other in rivals)
            for other, n, t in timed(right)
        ), (text, label, size, time)
    return "right"


@pytest.mark.parametrize("name", FILES)
def test_a_cut_or_a_changed_line_never_gives_a_wrong_time_in_silence(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    outcomes = fuzz(partial(check_values, name, pk.load(tmp_path / name), tmp_path), 150)
    assert outcomes.keys() >= {"right", "refused"}


def test_damaged_criterion_folders(tmp_path):
    assert set(fuzz(partial(check_folder, tmp_path), 200)) == {"loaded", "refused"}


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("jmh.json", "[[2, 4], [5, 8]]", '["24", "58"]', "[0].primaryMetric.rawData[0] holds '24'"),
        ("jmh.json", '"threads": 2', '"threads": 2.5', "[0].threads holds 2.5"),
        ("jmh.json", '"threads": 2', f'"threads": {"9" * 5000}', "too large: it has 5,000 digits"),
        ("jmh.csv", '"thrpt",1,5,20.0', '"thrpt",1,many,20.0', "line 4, 'many' is not a count"),
        ("google", '"real_time": 9', '"real_time": true', "benchmarks[5].real_time holds True"),
        ("google", '"name": "BM_mean"', '"name": 7', "benchmarks[4].name holds 7"),
        ("pytest", "[1, 3, 4]", "[1, [3], 4]", "benchmarks[1].stats.data[1] holds [3]"),
        ("pytest", '"stddev": 1', '"stddev": 1e200', "error of 'test_a' at size 5 is 2e+199"),
        ("bdn.json", '"Operations": 2', '"Operations": 0', "a time is for 0 calls"),
        ("bdn.md", "0.1825 ns", "1e999 ns", "line 6, error must be finite"),
        ("bdn.md", "| NA |", f"| &#{'9' * 5000}; |", "99;' is not a number"),
        ("long", "0.5", "1e-310", "a time of 'a' at size 10 is 1e-313, outside the range"),
        ("v1.csv", ",64.0,", ",1e999,", "peak_bytes is inf"),
        ("map.json", '"y": 4', '"y": 1e200', "y is 1e+200"),
    ],
    ids=range(14),
)
def test_what_fuzzing_found_is_refused_by_name(name, old, new, cause, tmp_path):
    text = json.dumps(json.loads(SEEDS[name])) if SEEDS[name][0] in "[{" else SEEDS[name]
    (tmp_path / name).write_text(text.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=re.escape(cause)) as refusal:
        pk.load(tmp_path / name)
    require_clear(refusal.value)


@pytest.mark.parametrize("name", ["long", "v1.csv", "criterion"])
@pytest.mark.parametrize("filling", [" ", "9"])
def test_a_very_long_cell_is_no_trap_for_a_pattern(name, filling, tmp_path):
    """A pattern that backtracks would take minutes on each."""
    text = re.sub(r"(?<=[,\[])(10|9.0)\b", "1" + filling * 130_000 + "x1", SEEDS[name])
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert check_load(tmp_path / name, tmp_path) == ("loaded" if name == "criterion" else "refused")


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (None, "has none of sample.json"),
        ('{"iters": [2, 4], "times": [20]}', "sample.json, there are 1 times for 2 counts"),
        ("cut", "sample.json, the file is not a JSON object"),
    ],
)
def test_an_unfinished_criterion_run_is_named(sample, cause, tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/benchmark.json").write_text(CRITERION_FILES["benchmark.json"])
    if sample:
        (tmp_path / "new/sample.json").write_text(sample)
    with pytest.raises(ValueError, match=cause):
        pk.load(tmp_path)
