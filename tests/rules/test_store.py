import json
import os
import re
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import perfkit as pk
from perfkit import thresholds
from perfkit._rules import store
from tests.fuzzing import damaged, fuzz, require_clear

SAMPLES = Path(__file__).parent / "formats"


def saved_file():
    thresholds.set("add", "float32", 777)
    path = thresholds.save()
    thresholds.load()
    return path


def test_a_new_process_dispatches_by_saved_rules(python):
    saved_file()
    program = """
        import numpy as np, perfkit as pk
        for n in (776, 777):
            how = pk.explain(pk.add, np.ones(n, "f4"), np.ones(n, "f4"))
            print(how.impl, how.source)
    """
    assert python(program).split() == ["serial", "set", "parallel", "set"]


def test_each_machine_and_thread_count_keeps_its_own_rules(monkeypatch):
    path = saved_file()
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("perfkit._machine.facts.cpu_name", lambda: "Another CPU")
        assert thresholds.get("add").source == "heuristic"
        with pytest.warns(UserWarning, match="was made for"):
            thresholds.load(path)
        assert thresholds.get("add").threshold() == 777
    thresholds.load()
    assert thresholds.get("add").threshold() == 777
    pk.set_num_threads(pk.get_num_threads() + 1)
    assert thresholds.get("add").source == "heuristic"


def test_processes_that_save_at_once_lose_nothing(python):
    program = """
        from perfkit import thresholds
        for work in range(1, 31):
            thresholds.set("{}", "float32", work)
            thresholds.save()
    """
    names = ["add", "relu", "sum"]
    with ThreadPoolExecutor() as processes:
        list(processes.map(lambda name: python(program.format(name)), names))
    assert [thresholds.get(name).threshold() for name in names] == [30] * 3


def test_a_save_outlasts_a_reader_that_has_the_file_open(monkeypatch):
    path = saved_file()
    thresholds.set("add", "float32", 5)
    with path.open("rb") as reader:
        monkeypatch.setattr(time, "sleep", lambda seconds: reader.close())
        thresholds.save()
    assert store.read(path)[0]["add", "float32"].threshold() == 5


def test_a_save_that_dies_leaves_the_old_file(monkeypatch):
    path = saved_file()
    before = path.read_bytes()
    thresholds.set("add", "float32", 5)

    def die(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", die)
    with pytest.raises(KeyboardInterrupt):
        thresholds.save()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:60],
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text.replace("777", "-5"),
        lambda text: text.replace("777", "null"),
        lambda text: text.replace('"steps"', '"stops"'),
        lambda text: text.replace('"cpu": "', '"cpu": "other '),
    ],
)
def test_a_damaged_file_is_set_aside_with_one_warning(damage):
    path = saved_file()
    content = damage(path.read_text())
    path.write_text(content)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert pk.add(np.ones(3), np.ones(3)).sum() == 6
        assert thresholds.get("add").source == "heuristic"
    assert len(caught) == 1
    assert [aside.read_text() for aside in path.parent.glob("*.damaged-*")] == [content]


def test_a_newer_file_is_neither_used_nor_overwritten():
    path = saved_file()
    content = path.read_text().replace('"version": 2', '"version": 99')
    path.write_text(content)
    with pytest.warns(UserWarning, match="upgrade perfkit"):
        thresholds.set("add", "float32", 5)
    with pytest.raises(ValueError, match="version 99"):
        thresholds.save()
    assert path.read_text() == content


def test_a_rule_that_names_a_missing_backend_falls_back():
    path = saved_file()
    path.write_text(path.read_text().replace('"parallel"', '"abacus"'))
    x = np.ones(1000, np.float32)
    assert pk.add(x, x).sum() == 2000
    how = pk.explain(pk.add, x, x)
    assert (how.impl, how.note) == ("serial", "abacus is not available")


def test_version_1_opens_whole(tmp_path):
    with pytest.warns(UserWarning, match="was made for"):
        thresholds.load(SAMPLES / "rules-v1.json")
    rule = thresholds.get("add", "float32")
    assert (rule, rule.source, rule.wake) == (((0, "serial"), (9100, "parallel")), "tuned", 400_000)
    assert thresholds.get("sum", "float64").wake == float("inf")
    copy = json.loads(thresholds.save(tmp_path / "copy.json").read_text())
    assert copy["rules"] == json.loads((SAMPLES / "rules-v1.json").read_text())["rules"]


def test_version_2_opens_whole(tmp_path):
    with pytest.warns(UserWarning, match="was made for"):
        thresholds.load(SAMPLES / "rules-v2.json")
    assert thresholds.get("matmul").choice(10**8) == ("parallel", {"columns": 128})
    rule = store.read(SAMPLES / "rules-v2.json")[0]["geometry:distances", "0123456789ab"]
    assert rule.choice(10, 0.5) == ("with_scipy", {})
    assert rule.choice(2000, 0.5) == ("distances", {"block": (64, 8), "mode": None})
    copy = json.loads(thresholds.save(tmp_path / "copy.json").read_text())
    assert copy["rules"] == json.loads((SAMPLES / "rules-v2.json").read_text())["rules"]


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(store.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="16 MiB"):
        thresholds.load(tmp_path / "big.json")


def check_damaged_rules(sample, scratch, rng):
    path = scratch / "damaged.json"
    path.write_bytes(damaged((SAMPLES / sample).read_bytes(), rng))
    thresholds.load()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the sample is from another machine
            thresholds.load(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017 - either outcome may be right
        require_clear(error, (json.JSONDecodeError, UnicodeDecodeError, RecursionError))
        assert thresholds.get("add").source == "heuristic"
        return "refused"
    x = np.ones(10_000, np.float32)
    assert pk.explain(pk.add, x, x).impl in pk.implementations("add")
    assert pk.explain(pk.sum, x.astype(float)).impl in ("serial", "parallel")
    before, after = (store.read(file)[0] for file in (path, thresholds.save(scratch / "copy.json")))
    assert {k: (r, vars(r)) for k, r in after.items()} == {
        k: (r, vars(r)) for k, r in before.items()
    }
    return "loaded"


@pytest.mark.parametrize("sample", ["rules-v1.json", "rules-v2.json"])
def test_damaged_rules_are_refused_clearly_or_work(sample, tmp_path):
    assert set(fuzz(partial(check_damaged_rules, sample, tmp_path), 600)) == {"loaded", "refused"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            '"steps": [[0, "serial"]]',
            '"steps": 5',
            "'float64'), the field 'steps' holds 5, not a list",
        ),
        ('"sum",\n   "dtype": "float64"', '"add", "dtype": "float32"', "two rules for ('add'"),
        ('"wake": 400000', '"wake": 4, "wake": 5', "'wake' appears twice"),
        ("9100", "9" * 400, "too large: it has 400 digits"),
        ("1e-06", "NaN", "the evidence holds nan"),
        ("1e-06", "[" * 400 + "]" * 400, "nested more than 20 deep"),
    ],
    ids=range(6),
)
def test_damage_is_named(old, new, cause, tmp_path):
    (tmp_path / "rules.json").write_text((SAMPLES / "rules-v1.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match=re.escape(cause)):
        thresholds.load(tmp_path / "rules.json")
