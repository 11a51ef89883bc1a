import json
import subprocess
import sys

import pytest

import perfkit as pk
from perfkit._race.case import Case
from perfkit._race.standings import summarise


def perfkit(*arguments):
    command = [sys.executable, "-m", "perfkit", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_tune_stores_rules_that_another_process_finds():
    done = perfkit("tune", "add", "--dtype", "float32", "--budget", "6", "--threads", "1")
    assert (done.returncode, done.stderr) == (0, "")
    pk.set_num_threads(1)  # with more, a busy machine would more often leave it undecided
    rule = pk.thresholds.get("add", "float32")
    assert (rule.source == "tuned") == ("Saved to" in done.stdout)
    assert rule.source == "tuned" or "unproven" in done.stdout
    assert str(rule) in done.stdout
    assert pk.thresholds.get("add", "float64").source == "heuristic"


def test_race_reports_every_peer_of_a_row():
    done = perfkit("race", "add 100,000 float32", "--processes", "1", "--budget", "1", "--json")
    row = json.loads(done.stdout)["rows"][0]
    assert row["peer_seconds"].keys() >= {"numpy", "numexpr"}
    assert row["ratio"] == pytest.approx(min(row["peer_seconds"].values()) / row["seconds"])


def test_a_rows_ratio_is_the_median_against_each_processs_fastest_peer():
    runs = [
        {"ours": 2.0, "peers": {"a": 4.0, "b": 3.0}, "probe": 1.0},
        {"ours": 2.0, "peers": {"a": 1.0, "b": 3.0}, "probe": 4.0},
        {"ours": 1.0, "peers": {"a": 4.0, "b": 3.0}, "probe": 2.0},
    ]
    row = summarise(Case("family", "name", print, target=2.0), runs, 2)
    assert (row.ratio, row.low, row.high, row.peer) == (1.5, 0.5, 3.0, "b")
    assert (row.share_of_limit, row.outcome) == (0.5, "missed")


@pytest.mark.parametrize("arguments", [("tune", "nonsense"), ("race", "nonsense")])
def test_an_error_is_one_line(arguments):
    done = perfkit(*arguments)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "nonsense" in done.stderr
