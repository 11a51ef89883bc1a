"""A real cluster on loopback: hosts "a" and "b", of two worker processes each."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psutil
import pytest

import perfkit as pk
from perfkit._fleet import visits

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

QUICK = {"budget": 0.3, "equality_check": None}
CROSSOVERS = {"a": 1000, "b": 4000}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    workers = {
        f"{host}{n}": {
            "cls": distributed.Nanny,
            "options": {
                **local,
                "nthreads": 1,
                "local_directory": str(folder),
                "env": {"TEST_HOST": host, "TMPDIR": str(folder), "PERFKIT_NUM_THREADS": "2"},
            },
        }
        for host in "ab"
        for n in (1, 2)
    }
    scheduler = {"cls": distributed.Scheduler, "options": local}
    # A nanny leaks its variables into the process that starts it.
    with mock.patch.dict(os.environ, MKL_NUM_THREADS="3"):
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"):
            os.environ.pop(name, None)
        with (
            distributed.SpecCluster(workers, scheduler) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client


@pytest.fixture
def fleet(client):
    client.wait_for_workers(4, timeout=60)
    return pk.fleet(client, host_of=lambda worker: os.environ["TEST_HOST"])


def on_b(action):
    return lambda: action() if os.environ["TEST_HOST"] == "b" else None


def test_each_host_keeps_its_own_crossover_and_feeds_the_other_tools(fleet):
    now = [0]

    def spend(nanoseconds):
        now[0] += nanoseconds

    kernels = {
        "serial": lambda n: spend(200 * n),
        "parallel": lambda n: spend(100 * (n + CROSSOVERS[os.environ["TEST_HOST"]])),
    }
    results = fleet.sweep(kernels, pk.sizes(100, 1e5), clock=lambda: now[0], budget=3)
    assert list(results) == ["a", "b"]
    assert not results.lost
    for host, result in results.items():
        assert result.machine.host == host
        assert [c.size for c in result.crossovers()] == [pytest.approx(CROSSOVERS[host], rel=0.05)]
        assert str(result.machine) in repr(results)
    assert 1000 < pk.best_threshold(results).value < 4000
    assert pk.explore(results).threshold == pk.best_threshold(results).value


def test_an_audit_serves_all_hosts(fleet):
    now = [0]

    def spend(nanoseconds):
        now[0] += nanoseconds

    kernels = {
        "serial": lambda n: spend(200 * n),
        "parallel": lambda n: spend(100 * (n + CROSSOVERS[os.environ["TEST_HOST"]])),
    }
    options = {"clock": lambda: now[0], "budget": 1, "processes": None, "memory": False}
    found = fleet.audit(
        kernels, pk.sizes(100, 1e5), chooser=lambda n: list(kernels)[n >= 50_000], **options
    )
    assert (found.decision, found.current, len(found.results)) == ("change", 50_000, 2)
    assert 1000 < found.value < 4000


def test_a_fresh_process_measures_without_the_nannys_variables(fleet, client):
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"]
    assert all(client.run(lambda: all(name in os.environ for name in names)).values())

    def report():
        print("a kernel may print")
        loaded = sorted({"distributed", "numba"} & set(sys.modules))
        left = [name for name in names if name in os.environ]
        raise LookupError(f"{loaded} {left} {os.environ['MKL_NUM_THREADS']}")

    for result in fleet.sweep([report, lambda: None], labels=iter("rq"), **QUICK).values():
        assert any("[] [] 3" in warning for warning in result.warnings)


def test_concurrent_calls_take_turns_on_a_host_and_hosts_run_together(fleet, tmp_path):
    def setup():
        host = os.environ["TEST_HOST"]
        with (tmp_path / host).open("a") as log:
            log.write(f"{os.getpid()}\n")
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        measuring = [p for p in (tmp_path / host).read_text().split() if psutil.pid_exists(int(p))]
        if set(measuring) != {str(os.getpid())}:
            os._exit(7)
        time.sleep(0.3)
        return ()

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(fleet.sweep, lambda: None, setup=setup, **QUICK) for _ in range(2)]
    assert [list(call.result()) for call in calls] == [["a", "b"]] * 2
    assert [len(set((tmp_path / host).read_text().split())) for host in "ab"] == [2, 2]


def test_profilers_pause_on_every_worker_and_ctrl_c_ends_the_rest(fleet, client, tmp_path):
    def profiling(dask_worker):
        from distributed import profile

        if free := profile.lock.acquire(timeout=0.2):
            profile.lock.release()
        return dask_worker.periodic_callbacks["profile"].is_running(), free

    seen = set()

    def interrupt(calls, show_progress):
        next(iter(calls)).result()
        while not (tmp_path / "pid").exists():
            time.sleep(0.01)
        seen.update(map(tuple, client.run(profiling).values()))
        raise KeyboardInterrupt

    hang = on_b(lambda: ((tmp_path / "pid").write_text(str(os.getpid())), time.sleep(600)))
    with (
        mock.patch.object(visits, "_wait_for", interrupt),
        pytest.warns(RuntimeWarning, match="b: the call was interrupted"),
    ):
        assert list(fleet.sweep(hang, **QUICK)) == ["a"]
    assert seen == {(True, True), (False, False)}  # a is done, and b still measures
    assert set(map(tuple, client.run(profiling).values())) == {(True, True)}
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_crash_costs_only_its_host(fleet):
    with pytest.warns(RuntimeWarning, match="No result from b.*SIGKILL"):
        results = fleet.sweep(on_b(lambda: os.kill(os.getpid(), signal.SIGKILL)), **QUICK)
    assert (list(results), list(results.lost)) == (["a"], ["b"])
    with pytest.raises(KeyError, match="SIGKILL"):
        results["b"]


def test_with_isolate_a_crash_costs_only_its_kernel(fleet):
    kernels = {"fine": lambda: None, "dies": on_b(lambda: os._exit(3))}
    results = fleet.sweep(kernels, isolate=True)
    assert [(r.timings_s[:, 0] > 0).tolist() for r in results.values()] == [
        [True, True],
        [True, False],
    ]


def test_each_host_shares_its_sweep_among_processes(fleet):
    results = fleet.sweep([abs], [1], processes=2, **QUICK)
    assert [len(result.processes) for result in results.values()] == [2, 2]


def test_a_hung_kernel_is_given_up(client):
    fleet = pk.fleet(client, host_of=lambda worker: "one", host_timeout=0.5)
    with pytest.raises(RuntimeError, match=r"one: it did not finish within 0\.5 s"):
        fleet.sweep(lambda: time.sleep(600))


def test_an_error_on_every_host_is_raised_as_it_is(fleet):
    with pytest.raises(pk.MismatchError):
        fleet.sweep({"one": lambda: 1, "two": lambda: 2})


@pytest.mark.parametrize("by_name", [False, True])
def test_a_study_runs_on_each_host(fleet, by_name):
    study = pk.study("add", dtype="float32")
    results = fleet.sweep("add" if by_name else study, n_range=[100], budget=1)
    assert all((result.timings_s > 0).all() for result in results.values())
    assert [(r.machine.host, r.labels) for r in results.values()] == [
        (host, tuple(study.kernels)) for host in "ab"
    ]


def test_tuning_gives_rules_and_timings_for_each_host(fleet):
    tunings = fleet.tune(pk.relu, budget=0.5, save=False, dtypes="float32")
    for host in "ab":
        (row,) = tunings[host].rows
        assert (row.operation, row.dtype, tunings[host].path) == ("relu", "float32", None)
        assert tunings[host].machine.host == row.result.machine.host == host
        assert tunings.results("relu")[host] is row.result
    assert "relu float32" in repr(tunings)
    with pytest.raises(ValueError, match="add float32 was not tuned"):
        tunings.results("add")


def test_bad_input_is_named(fleet, client):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot send the kernels"):
        fleet.sweep(lambda: lock)
    with pytest.raises(TypeError, match="bugdet"):
        fleet.sweep(abs, [1], bugdet=1)
    with pytest.raises(ValueError, match="on_event"):
        fleet.sweep(abs, [1], on_event=print)
    with pytest.raises(ValueError, match="nonesuch"):
        fleet.tune("nonesuch")
    with pytest.raises(ValueError, match="name must be text"):
        pk.fleet(client, host_of=lambda worker: None).sweep(abs, [1])
    with pytest.raises(TypeError, match=r"distributed\.Client, got object"):
        pk.fleet(object())


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"\[dask\]"):
        pk.fleet(None)


@pytest.mark.parametrize(
    ("fate", "reason"), [("SIGSTOP", "gave no answer"), ("SIGKILL", "was lost")]
)
def test_a_lost_worker_costs_only_its_host(fleet, client, monkeypatch, fate, reason):
    pids = set(client.run(os.getpid).values())

    def strike():
        assert os.getppid() in pids
        os.kill(os.getppid(), signal.Signals[fate])
        time.sleep(600)

    monkeypatch.setattr(visits, "_POLL_S", 0.5 if fate == "SIGSTOP" else 30)
    monkeypatch.setattr(visits, "SILENCE_S", 3 if fate == "SIGSTOP" else 60)
    monkeypatch.setattr(visits, "_FAREWELL_S", 0.5)
    try:
        with pytest.warns(RuntimeWarning, match=f"No result from b.*{reason}"):
            results = fleet.sweep(on_b(strike), **QUICK)
    finally:
        for pid in filter(psutil.pid_exists, pids):
            os.kill(pid, signal.SIGCONT)
    assert (list(results), list(results.lost)) == (["a"], ["b"])
    if fate == "SIGKILL":  # the dead worker holds no lock
        client.wait_for_workers(4, timeout=60)
        assert list(fleet.sweep(lambda: None, **QUICK)) == ["a", "b"]
