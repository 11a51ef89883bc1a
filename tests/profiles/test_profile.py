"""Profiles of real code. Exact counts and sleeps stand in for speed, which a busy machine moves."""

import gc
import json
import linecache
import signal
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import perfkit as pk
from perfkit._cli import app
from perfkit._measure.timing.lines import Tracer
from perfkit._widgets import magic
from perfkit._widgets.profile_view import ProfileModel, ProfileView

SIZES = [4, 8, 16, 32, 64]
SAMPLE = Path(__file__).parents[1] / "formats" / "profile-v4.json"


def planted(n):
    time.sleep(5e-4 * n)
    table = np.ones((n * 20, n * 20))
    return naps(n) or len(table)


def naps(n):
    time.sleep(3e-6 * n * n)  # <b>bad


def profiled(function, *arguments, sizes=SIZES, budget=1, **options):
    return pk.profile(function, sizes, *arguments, budget=budget, show_progress=False, **options)


def hits(found):
    return {line.text: line.hits[-1] for line in found.lines if line.file}


@pytest.fixture(scope="module")
def found():
    return pk.load(SAMPLE)


@pytest.mark.slow
def test_a_small_line_that_grows_faster_is_named_and_predicted():
    found = pk.profile(planted, [8, 16, 24, 32, 48, 64, 96], show_progress=False)
    line = next(each for each in found.lines if "bad" in each.text)
    assert [step.function for step in line.path] == ["planted", "naps"]
    assert line.growth.value > 1.5
    assert found.lines.index(line) < 2  # the table is quadratic too
    assert sum(each.seconds for each in found.lines) == pytest.approx(found.seconds)
    assert found.predict(960).peak_bytes.value == pytest.approx(8 * 19_200**2, rel=0.05)
    assert [each.kind for each in found.warnings].count("unseen") <= 1


def test_memory_that_grows_in_steps_is_linear_and_a_small_quadratic_part_is_seen():
    def gathers(n):
        rows = []
        for _ in range(40 * n):
            rows.append(bytes(2000)[:500])
        return np.ones((n, n, 2)).sum()

    lines = {line.text[:6]: line for line in profiled(gathers, budget=2).lines}
    assert [lines[each]._memory.leading.power for each in ("rows.a", "return")] == [1, 2]


def test_a_search_is_seen_to_grow_beside_many_quick_lines_of_a_library():
    def searches(n):
        for _ in range(n):
            time.sleep(2e-5 * n if json.dumps([[1]] * 30, indent=1) else 0)

    assert profiled(searches, budget=3).lines[0].growth.value > 1.5


def test_a_stored_profile_names_its_line(found):
    line = found.lines[0]
    assert (line.text, line.growth.value) == ("time.sleep(3e-6 * n * n)  # <b>bad", 2)
    assert line.seconds[-1] < 0.4 * found.seconds[-1]
    assert 120 < line.dominates_from < 250  # where 3e-6 n² passes 5e-4 n
    assert found.answer.endswith(
        f"grows as n² and takes over from about {line.dominates_from:.0f}."
    )
    assert "no more often as the size grows, but costs more each time" in found.verdict
    assert "It is reached from line 3 of slow.py, `naps(n)`." in found.verdict
    guess = found.predict(640).seconds
    assert guess.low < 3e-6 * 640**2 + 5e-4 * 640 < guess.high
    assert found.predict(1).seconds is None


def test_methods_generators_comprehensions_and_recursion_count_each_line_once():
    class Tree:
        def leaves(self, n):
            if n == 1:
                yield bytes(9999)
            else:
                yield from self.leaves(n // 2)
                yield from self.leaves(n - n // 2)

        def sizes(self, n):
            return [len(each) for each in self.leaves(n)]

    found = profiled(Tree().sizes)
    assert (hits(found)["if n == 1:"], hits(found)["yield bytes(9999)"]) == (127, 64)
    assert max(len(line.path) for line in found.lines) <= 3
    assert sum(line.seconds for line in found.lines) == pytest.approx(found.seconds)


def test_a_library_shows_its_own_loop_and_otherwise_counts_for_the_caller():
    import copy

    def work(items):
        for item in items:
            json.dumps(item)
        return copy.deepcopy(items)

    found = profiled(work, lambda n: [[k] for k in range(10 * n)])
    assert {Path(line.file).name for line in found.lines if line.file} == {
        "test_profile.py",
        "copy.py",
    }
    inside = next(line for line in found.lines if line.file.endswith("copy.py"))
    assert inside.path[0].text == "return copy.deepcopy(items)"


def test_each_traced_call_gets_fresh_input_and_each_case_a_profile():
    def drain(items):
        while items:
            items.pop()

    cases = {"short": lambda n: [0] * n, "long": lambda n: [0] * 2 * n}
    found = profiled(drain, cases=cases, budget=2)
    assert [hits(each)["items.pop()"] for each in found.values()] == [64, 128]


def test_garbage_collection_is_shown_as_itself():
    def lists(n):
        return [[] for _ in range(200 * n)]

    (collecting,) = (each for each in profiled(lists).lines if each.text == "garbage collection")
    assert (collecting.file, collecting.seconds[-1] > 0) == ("", True)


def test_work_on_other_threads_is_named_as_unseen():
    def elsewhere(n):
        thread = threading.Thread(target=sum, args=[range(5000 * n)])
        thread.start()
        thread.join()

    assert any("Other threads" in each for each in profiled(elsewhere).warnings)


def test_a_generator_of_a_library_may_be_passed_over_halfway():
    import csv
    import heapq

    def merge(n):
        for _ in heapq.merge(range(n), range(n)):
            csv.get_dialect("excel")

    assert sum(each.hits for each in Tracer().trace(merge, [100], weighs=True).values()) > 400


def test_ctrl_c_keeps_what_is_known_and_leaves_the_interpreter_as_it_was():
    def stopping(n):
        if n == 32 and sys.gettrace():
            signal.raise_signal(signal.SIGINT)

    before = sys.getrecursionlimit()
    found = profiled(stopping)
    assert (found.interrupted, found.n_range.tolist()) == (True, [4, 8, 16])
    assert found.answer.startswith("Cannot tell how lines grow")
    state = sys.gettrace(), gc.isenabled(), tracemalloc.is_tracing(), sys.getrecursionlimit()
    assert state == (None, True, False, before)


def test_no_source_another_tracer_and_a_wrong_option_are_refused_by_name():
    for function in (abs, eval("lambda n: n")):
        with pytest.raises(ValueError, match="runs no Python source"):
            profiled(function, budget=0.2)
    with pytest.raises(TypeError, match="unexpected keyword argument 'flops'"):
        profiled(naps, flops=abs)
    sys.settrace(lambda *_: None)
    try:
        with pytest.raises(RuntimeError, match="debugger or a coverage tool"):
            profiled(naps)
    finally:
        sys.settrace(None)


def test_it_saves_loads_and_reports_with_its_source_as_text(found, tmp_path):
    found.save(tmp_path / "again.json")
    assert repr(pk.load(tmp_path / "again.json")) == repr(found)
    found.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("&lt;b&gt;bad" in page, "<b>bad" in page, "<img" in page) == (True, False, True)
    with pytest.raises(ValueError, match=r"must end in one of \.json, \.html"):
        found.save(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("seconds", [1], "an amount, 0 or more, for each size"),
        ("hits", [-1] * 5, "an amount, 0 or more"),
        ("seconds", [9] * 5, "do not add up"),
        ("path", [], "is empty"),
    ],
)
def test_a_damaged_file_is_refused(field, value, message, tmp_path):
    document = json.loads(SAMPLE.read_text("utf-8"))
    document["lines"][0][field] = value
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        pk.load(tmp_path / "bad.json")


def test_moving_the_size_past_the_range_ranks_the_lines_anew(found):
    view = ProfileView(ProfileModel(found))

    def first():
        return view.source.value.partition("#1 ")[2].partition("</div>")[0]

    assert ("5e-4 * n" in first(), "Measured" in view.reading.value) == (True, True)
    view.plot.hear("drag", 0, 0, 2000)
    assert ("3e-6 * n * n" in first(), "At 2,000" in view.reading.value) == (True, True)


def test_a_cell_is_profiled_as_one_function():
    cell = "items = [0] * n\n---\ntotal = 0\nfor item in items:\n    total += len(str(item))\n"
    found = magic.run_cell("4 64 --profile -oq -b 0.5", cell, {})
    linecache.clearcache()  # the profile keeps its own source
    assert {line.number: line.hits[-1] for line in found.lines}[6] == 64
    assert "ine 6, `total += len(str(item))`" in found.answer or "ine 5, `for" in found.answer


@pytest.mark.slow
def test_the_explorer_and_the_command_profile_a_kernel(tmp_path, monkeypatch):
    explorer = pk.explore(pk.sweep([abs, naps], SIZES, budget=0.2, equality_check=None))
    assert "bad" in explorer.profile("naps").lines[0].text
    assert "perfkit-profile" in explorer._view._profile_box.children[0]._dom_classes
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.argv", ["perfkit"])
    source = "def f(n):\n    return [0] * n\nstudy = {'kernels': [abs, f], 'isolate': True}\n"
    (tmp_path / "bench.py").write_text(source)
    words = ["profile", f"{tmp_path}/bench.py:study", "--kernel=f", "--sizes=10:1e3", "--budget=3"]
    done = CliRunner().invoke(app, [*words, "-o", str(tmp_path / "f.json")])
    assert (done.exit_code, "line 2 of bench.py" in done.output.lower()) == (0, True)
    assert pk.load(tmp_path / "f.json").lines[0].number == 2
