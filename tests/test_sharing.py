"""What is written for other people names the kernels' libraries, and no host or home folder."""

import json
import logging
import platform
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

import perfkit as pk
from perfkit._cli import app
from perfkit._fleet.outcome import ByHost, named_after
from perfkit._machine.privacy import anonymous
from perfkit._machine.reads import Reads
from perfkit._measure.libraries import libraries_of
from perfkit._op_tuning.report import Tuning
from perfkit._results.comparing.sides import Side
from perfkit._rules import store
from tests.simulation import SimulatedMachine

pd = pytest.importorskip("pandas")

QUICK = {"budget": 0.3, "show_progress": False}


def test_nothing_that_is_shared_names_a_host_or_a_home(tmp_path, monkeypatch):
    home = tmp_path / "zz-user"
    home.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("PERFKIT_HOME", str(home / "perfkit"))
    monkeypatch.setattr(platform, "node", lambda: "zz-here.zz-lab.example")
    machine = SimulatedMachine(noise=0.01)

    def frame(n, *_):
        return pd.DataFrame({"a": np.zeros(n)})

    def costing(overhead, each, df):
        machine.spend(overhead + each * len(df))

    def broken(df):
        if len(df) > 500:
            raise FileNotFoundError(2, "zz-here has no file", str(home / "data"))
        costing(1e6, 0, df)

    kernels = {"A": partial(costing, 1e4, 1e3), "B": partial(costing, 1e5, 10), "C": broken}
    options = {**QUICK, "clock": machine.clock, "fresh": False, "title": f"{home}/bench.py"}
    sweep = partial(pk.sweep, n_range=[10, 100, 1000], setup=frame, **options)
    here = sweep(kernels)
    map_ = pk.sweep2d(kernels, [10, 100, 1000], [1, 2], setup=frame, **options)
    working = sweep({**kernels, "C": partial(costing, 1e6, 0)})
    there = named_after("zz-there", working)
    there = replace(there, warnings=["zz-there lacks /home/zz-other/x and C:\\Users\\zz-other\\x"])
    there.save(home / "there.json")
    here.save(home / "here.json")
    assert pk.load(home / "there.json").machine.host == "zz-there"
    assert pk.load(home / "there.json").warnings == there.warnings
    assert here.machine.host == "zz-here.zz-lab.example"

    def saved(found, name):
        found.save(home / name)
        return re.sub('base64,[^"]*', "", (home / name).read_text(encoding="utf-8"))

    @pk.tunable(params={"step": [1, 2, 3]}, setup=frame, n_range=[600, 800], size_of=len)
    def tuned(df, step=1):
        return broken(df) if step == 3 else costing(1e6 / step, 0, df)

    report = tuned.tune(1, clock=machine.clock, show_progress=False)
    fleet = ByHost({r.machine.host: r for r in (here, there)}, {"zz-lost": "tcp://zz-lost:1 died"})
    best = partial(pk.best_threshold, below="A", above="B", current=5)
    python = Side("before", None, "", False, f"{home}/bin/python", {}, {"lib": f"{home}/lib"})
    comparison = replace(pk.compare(there, here), sides=(python,))
    command = ["compare", str(home / "there.json"), str(home / "here.json"), "--fail-above", "5%"]
    explorer = pk.explore(fleet)
    texts = {
        "python": here.export("python"),
        "c": there.export("c"),
        "map": map_.export(),
        "combined": pk.combine([here, there]).export(),
        "explorer": explorer.code(),
        "page": saved(here, "page.html"),
        "best": best(fleet).to_markdown(),
        "best of a list": best([here, there]).to_markdown(),
        "comparison": comparison.to_markdown(),
        "comparison as JSON": json.dumps(comparison.to_dict()),
        "command": CliRunner().invoke(app, [*command, "--markdown"]).stdout,
        "command as JSON": CliRunner().invoke(app, [*command, "--json"]).stdout,
        "fleet": repr(fleet) + fleet._repr_html_(),
        "tuning": repr(report) + report._repr_html_(),
        "tunable": tuned.export(),
    }
    for name, text in texts.items():
        assert ("pandas" in text, pd.__version__ in text, "torch" in text) == (1, 1, 0), name
    for name in ("explorer", "best", "best of a list", "fleet"):
        assert {*re.findall(r"machine (\d)", texts[name])} == {"1", "2"}, name
    assert "machine 1 before, 2 after" in texts["comparison"]
    assert "<host> has no file: '~" in texts["python"]

    stored = json.loads(report.path.read_text())
    stored["rules"][0]["evidence"]["about"] = (
        "Tuned on 2025-01-02, on zz-old, Z80, 2 threads.\nDropped: zz-old lacks /Users/zz-me/x"
    )
    report.path.write_text(json.dumps(stored))
    pk.thresholds.load()
    texts["old rule"] = tuned.export()
    assert "Tuned on 2025-01-02, on Z80, 2 threads." in texts["old rule"]
    texts["operations"] = repr(Tuning((), here.machine, store.own_path(), False))
    texts["picture"] = saved(here, "plot.svg")
    explorer.save(home / "explorer.svg")
    texts["explorer's picture"] = (home / "explorer.svg").read_text(encoding="utf-8")
    for run in (here, there):
        run.save(home / f"{run.machine.host}.json")
    texts["labels of files"] = str(pk.load(sorted(home.glob("zz-*.json"))).labels)
    assert [name for name, text in texts.items() if "zz-" in text] == []


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("'gpu' failed", "gpu"),
        ("at size 1,000 on a list", "1"),
        ("on node17", "node1"),
        ("Tree/root/deep and https://example.org/home/index/", ""),
    ],
)
def test_words_that_only_resemble_a_host_or_a_home_stay(text, host):
    assert anonymous(text, [host], ["gpu"]) == text


def test_only_a_real_home_is_taken_out_of_text_from_this_machine(monkeypatch):
    monkeypatch.setenv("HOME", "/people/ada")
    assert anonymous("gcc -I/people/ada/inc /home/feed/1") == "gcc -I~/inc /home/feed/1"


def test_libraries_are_found_in_code_and_in_data():
    erf = pytest.importorskip("scipy.special").erf
    log, df = logging.getLogger(__name__), pd.DataFrame({"a": [1.0]})

    def helper(values):
        log.debug("called")
        return [erf(each) for each in values]

    def imports():
        import psutil

        return psutil.cpu_count()

    class Model:
        def __call__(self):
            return np.linalg.norm([1])

    @pk.tunable(n_range=[1, 2])
    def total(values):
        return sum(values)

    total.variant(helper)
    for values, expected in [
        ((lambda df: df.sum(), (df,)), {"pandas", "numpy"}),
        ((df.sum,), {"pandas", "numpy"}),
        ((partial(lambda x: helper(x), [1]),), {"scipy", "numpy"}),
        ((imports, (), imports()), {"psutil"}),
        ((Model(),), {"numpy"}),
        ((total,), {"perfkit", "scipy", "numpy"}),
        ((lambda x: x.pd, ([1, 2],)), set()),
    ]:
        assert libraries_of(Reads(values[:1]), *values[1:]).keys() == expected


def test_a_worker_names_its_libraries_and_stored_rules_keep_their_identity():
    kernels = [lambda: __import__("sortedcontainers").SortedList()]
    pytest.importorskip("sortedcontainers")
    identity = store.identity()
    result = pk.sweep(kernels, isolate=True, show_progress=False)
    assert [*result.machine.versions] == ["python", "perfkit", "sortedcontainers"]
    assert store.identity() == identity
    assert identity["versions"]["numpy"] == ".".join(np.__version__.split(".")[:2])
