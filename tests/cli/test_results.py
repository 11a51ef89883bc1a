import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import perfkit as pk
from perfkit._cli import app
from tests.simulation import SimulatedMachine

pytestmark = pytest.mark.slow

BENCH = """
import perfkit as pk

now = 0

def costing(cost):
    def kernel(n):
        global now
        now += cost(n)
    return kernel

def study(fixed=50_000):
    print("chatter")
    kernels = {"A": costing(lambda n: n), "B": costing(lambda n: fixed + n // 2)}
    return dict(kernels=kernels, n_range=pk.sizes(1e4, 1e6), clock=lambda: now, budget=0.2)

arguments = study()
number = 3

def measured():
    return pk.sweep(**arguments)

def broken():
    return {}["key"]

def stopped():
    raise KeyboardInterrupt

def leaving():
    raise SystemExit(0)
"""


@pytest.fixture
def perfkit(tmp_path):
    (tmp_path / "bench.py").write_text(BENCH)
    (tmp_path / "syntax.py").write_text("def (")
    for name, time in {"old-1": 1, "old-2": 1.01, "new-1": 1.3, "new-2": 1.31}.items():
        cells = [[[time * n * (1 + k / 1000) for k in range(10)] for n in (1, 2)]]
        pk.Result(["a"], [1, 2], cells).save(tmp_path / f"{name}.json")

    def run(line, flags=(), stdout=subprocess.PIPE):
        command = [sys.executable, *flags, "-m", "perfkit", *line.split()]
        return subprocess.run(command, stdout=stdout, stderr=-1, text=True, cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    "command", ["sweep", "show", "compare", "diff", "tune", "race", "lab", "info"]
)
def test_help_has_an_example(perfkit, command):
    text = perfkit(f"{command} --help").stdout
    assert f"Example: perfkit {command}" in text
    assert "--json" in text


@pytest.mark.parametrize(
    ("what", "size"), [("arguments", 1e5), ("measured", 1e5), ("study --set fixed=20000", 4e4)]
)
def test_own_sweep(perfkit, tmp_path, what, size):
    done = perfkit(f"sweep bench.py:{what} --json -o run.csv")
    assert json.loads(done.stdout)["crossovers"][0]["size"] == pytest.approx(size, rel=0.02)
    (tmp_path / "printed.json").write_text(done.stdout)
    assert pk.load(tmp_path / "printed.json").labels == pk.load(tmp_path / "run.csv").labels


def test_a_ready_made_study(perfkit):
    done = perfkit("sweep add --dtype float64 --sizes 8,64 --budget 0.5 --json")
    document = json.loads(done.stdout)
    assert (document["sizes"], done.stderr) == ([8, 64], "")
    assert "float64" in document["title"]


def test_the_gate(perfkit, tmp_path):
    assert perfkit("compare old-1.json old-2.json --fail-above 10%").returncode == 0
    assert perfkit("compare old-1.json new-1.json").returncode == 0
    done = perfkit("compare old-*.json new-*.json --fail-above 10% --json -o report.md")
    assert done.returncode == 1
    assert json.loads(done.stdout)["regressions"][0]["ratio"] == pytest.approx(1.3, rel=0.01)
    assert "Failed: slower by more than 10%: 'a' overall" in (tmp_path / "report.md").read_text()


def test_an_unclear_row_fails_only_when_asked(tmp_path):
    for name, times in {"old": [1, 3, 0.5], "new": [2, 6, 1.1]}.items():
        pk.Result(["a"], [1], [[times]]).save(tmp_path / f"{name}.json")
    words = ["compare", str(tmp_path / "old.json"), str(tmp_path / "new.json")]
    lax, strict = (
        CliRunner().invoke(app, words + o) for o in (["--fail-above=5%"], ["--fail-unclear"])
    )
    assert (lax.exit_code, strict.exit_code, "No change" in lax.stdout) == (0, 1, False)
    assert "That is no proof, since these are unclear: 'a'." in lax.stdout
    assert "Failed: unclear: 'a'." in strict.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep bench.py:broken", "bench.py, line 24: KeyError: 'key'"),
        ("sweep bench.py:leaving", "SystemExit"),
        ("sweep syntax.py:x", "syntax.py, line 1"),
        ("sweep bench.py:absent", "it defines pk, now"),
        ("sweep bench.py:number", "got int"),
        ("sweep bench.py", "file.py:name"),
        ("sweep bench.py:broken -o run.xls", "must end in"),
        ("sweep bench.py:broken -o absent/run.json", "no folder"),
        ("sweep bench.py:study --sizes 1:x", "--sizes takes"),
        ("show old-1.json -o old-1.json", "one of the inputs"),
        ("show old-1.json --where align", "KEY=VALUE"),
        ("compare old-1.json absent.json", "absent.json"),
        ("compare old-1.json *.json", "on both sides"),
        ("compare old-1.json new-1.json --fail-above 10", "such as 10%"),
    ],
)
def test_errors_are_one_line(perfkit, line, message):
    done = perfkit(line)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


def test_ctrl_c_and_a_closed_pipe(perfkit, tmp_path):
    done = perfkit("sweep bench.py:stopped")
    assert (done.returncode, done.stderr) == (130, "")
    reader, writer = os.pipe()
    os.close(reader)
    done = perfkit("show old-1.json -o saved.csv", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
    assert pk.load(tmp_path / "saved.csv").labels == ("a",)


@pytest.mark.parametrize(
    "line", ["show old-1.json", "compare old-1.json new-1.json", "sweep bench.py:study"]
)
def test_numba_is_not_loaded(perfkit, line):
    done = perfkit(line, flags=["-X", "importtime"])
    assert done.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert "numba" not in imported


def test_info_shows_stored_rules(perfkit):
    pk.thresholds.set("add", "float32", 12_345)
    pk.thresholds.save()
    assert "parallel from 12,345" in perfkit("info").stdout
    document = json.loads(perfkit("info --dtype float64 --json").stdout)
    assert document["backends"]["numpy"]["available"]
    assert {rule["dtype"] for rule in document["rules"]} == {"float64"}


def test_the_gate_fails_on_a_kernel_that_now_raises(tmp_path):
    for name, divisor in (("old", lambda n: 1), ("new", lambda n: n != 2)):
        costs = {"f": lambda n, divisor=divisor: 1e6 / divisor(n)}
        SimulatedMachine().sweep(costs, [1, 2], budget=0.1).save(tmp_path / f"{name}.json")
    files = [str(tmp_path / f"{name}.json") for name in ("old", "new")]
    done = CliRunner().invoke(app, ["compare", *files, "--fail-above", "10%"])
    assert done.exit_code == 1
    assert "Failed: no longer runs: 'f' at 2." in done.output


def test_a_file_of_the_users_is_swept_in_new_processes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # so that it is restored, like the arguments
    monkeypatch.setattr("sys.argv", ["perfkit"])
    (tmp_path / "own.py").write_text("def f(n): return n\nbench = dict(kernels=[f], n_range=[1])")
    words = ["sweep", f"{tmp_path}/own.py:bench", "--processes", "2", "--budget", "0.3", "--json"]
    assert len(json.loads(CliRunner().invoke(app, words).stdout)["processes"]) == 2
