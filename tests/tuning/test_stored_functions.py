"""A function's rule in the next process, and after the function has changed."""

import json
import subprocess
import sys
import warnings

import pytest

import perfkit as pk

MODULE = """
import time
import perfkit as pk

@pk.tunable(params={"nap": [0.004, 0]}, n_range=pk.sizes(10, 1000, 3))
def work(n, nap=0.004):
    time.sleep(nap if n not in {"a", "b", "c"} else 1)
    return n

if __name__ == "__main__":
    print(work.choose(50).params["nap"])
"""


def run(*words, cwd):
    return subprocess.run([sys.executable, *words], cwd=cwd, capture_output=True, text=True)


def defined(source=MODULE):
    names = {"__name__": "napping"}
    exec(source, names)
    return names["work"]


@pytest.fixture
def stored():
    work = defined()
    work.rule = [(0, pk.Choice("work", {"nap": 0}))]
    path = work.save()
    pk.thresholds.load()
    return path


@pytest.mark.slow
def test_the_command_tunes_and_later_processes_follow_without_measuring_code(tmp_path):
    (tmp_path / "napping.py").write_text(MODULE)
    done = run("-m", "perfkit", "tune", "napping:work", "--budget", "4", "--json", cwd=tmp_path)
    (report,) = json.loads(done.stdout)["functions"]
    assert (report["name"], report["decision"]) == ("napping:work", "change")
    assert run("napping.py", cwd=tmp_path).stdout == "0\n"
    program = """if True:
        import sys, perfkit as pk
        from napping import work
        print(work(50), pk.explain(work, 50).params, [m for m in sys.modules if m.startswith(
            ("numba", "perfkit._measure", "perfkit._results", "perfkit._ops"))])
    """
    done = run("-c", program, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("50 {'nap': 0} []\n", "")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["napping:wrok"], "its tunables are work"),
        (["napping.py:time"], "is not tunable"),
        (["nonesuch:work"], "No module named 'nonesuch'"),
        (["napping:work", "add"], "with no operations"),
        (["add", "--isolate"], "--isolate is for a function"),
    ],
)
def test_the_command_names_mistakes(words, message, tmp_path):
    (tmp_path / "napping.py").write_text(MODULE)
    done = run("-m", "perfkit", "tune", *words, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return n", "return n + 0"),
        ("[0.004, 0]", "[0.004, 0, 1]"),
        ("nap=0.004", "nap=0.005"),
        ("\nif __name", "\nwork.variant(abs)\nif __name"),
    ],
)
def test_after_a_change_the_defaults_hold_with_one_warning(stored, old, new):
    work = defined(MODULE.replace(old, new))
    with pytest.warns(UserWarning, match="has changed since it was tuned") as caught:
        assert work(1) == 1
    pk.thresholds.load()
    assert (work(1), work.rule.source, len(caught)) == (1, "default", 1)
    assert defined().rule.source == "set"


def test_comments_and_sizes_are_no_change(stored):
    source = "\n\n" + MODULE.replace("return n", "return n  # done").replace("1000", "2000")
    assert defined(source).choose(50).params == {"nap": 0}


def test_reset_removes_this_rule_alone(stored):
    pk.thresholds.set("add", "float32", 777)
    pk.thresholds.save()
    defined().reset(save=False)
    pk.thresholds.load()
    assert defined().rule.source == "set"
    defined().reset()
    pk.thresholds.load()
    assert (defined().rule.source, pk.thresholds.get("add").threshold()) == ("default", 777)


def test_the_rule_has_a_file_of_its_own_that_holds_at_any_thread_count(stored):
    pk.thresholds.set("add", "float32", 777)
    assert len(json.loads(pk.thresholds.save().read_text())["rules"]) == 1
    pk.set_num_threads(pk.get_num_threads() + 1)
    assert defined().rule.source == "set"


def test_functions_of_one_name_keep_a_rule_each(stored):
    def make(k):
        return pk.tunable(params={"nap": [0, 1]}, name="napping:work")(lambda n, nap=0: n * k)

    first, second = make(2), make(3)
    first.rule = [(0, pk.Choice("<lambda>", {"nap": 1}))]
    first.save()
    second.reset()
    pk.thresholds.load()
    with warnings.catch_warnings(action="error"):
        assert [f.rule.source for f in (make(2), make(3), defined())] == ["set", "default", "set"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"nap": 0', '"nap": "print(1)"'),
        ('"nap": 0', '"nap": {}'),
        ('"name": "work"', '"name": "other"'),
        ('"on": "x"', '"on": "y"'),
        ('"on": "x"', '"on": "z"'),
        ('"steps"', '"stops'),
    ],
)
def test_with_a_damaged_file_it_warns_once_and_runs_on_its_defaults(stored, old, new):
    stored.write_text(stored.read_text().replace(old, new))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work = defined()
        assert (work(1), work(2), work.rule.source, len(caught)) == (1, 2, "default", 1)
