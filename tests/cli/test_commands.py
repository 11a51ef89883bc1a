import json
import subprocess
import sys

import numpy as np
import pytest

import perfkit as pk


def perfkit(*arguments):
    command = [sys.executable, "-m", "perfkit", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_tune_stores_rules_that_another_process_finds(python):
    """numexpr is so slow on small arrays that no machine leaves the gain undecided."""
    setting = "import perfkit as pk; pk.set_num_threads(1); from perfkit import thresholds as t; "
    python(setting + "t.set('exp', 'float32', t.Rule([(0, 'numexpr')])); t.save()")
    done = perfkit("tune", "exp", "--dtype", "float32", "--budget", "6", "--threads", "1")
    assert (done.returncode, done.stderr) == (0, "")
    pk.set_num_threads(1)
    rule = pk.thresholds.get("exp", "float32")
    assert (rule.source, "Saved to" in done.stdout) == ("tuned", True)
    assert pk.explain(pk.exp, np.ones(100, np.float32)).impl != "numexpr"
    assert str(rule) in done.stdout
    assert pk.thresholds.get("exp", "float64").source == "heuristic"


@pytest.mark.slow
def test_race_reports_every_peer_of_a_row():
    done = perfkit("race", "add 100,000 float32", "--processes", "1", "--budget", "1", "--json")
    row = json.loads(done.stdout)["rows"][0]
    assert row["peer_seconds"].keys() >= {"numpy", "numexpr"}
    assert row["ratio"] == pytest.approx(min(row["peer_seconds"].values()) / row["seconds"])


@pytest.mark.parametrize("arguments", [("tune", "nonsense"), ("race", "nonsense")])
def test_an_error_is_one_line(arguments):
    done = perfkit(*arguments)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "nonsense" in done.stderr
