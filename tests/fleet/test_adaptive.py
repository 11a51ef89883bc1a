"""A cluster on loopback that scales by itself. The tests make its decisions happen, by `step`."""

import platform
import time
from unittest import mock

import pytest

import perfkit as pk
from perfkit._fleet import on_scheduler, visits

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp", **options
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def step(cluster, client):
    """Lets the cluster decide once, and returns how many workers it then has."""
    adaptive = cluster.adapt(minimum=0, interval="1h", wait_count=1)

    def decide():
        cluster.sync(adaptive.adapt)
        return len(client.nthreads())

    return decide


@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, LookupError])
def test_workers_are_kept_during_a_sweep_and_no_longer(client, step, tmp_path, ending):
    wait_for, counts, gate = visits._wait_for, [], tmp_path / "go"

    def setup():
        while not gate.exists():
            time.sleep(0.01)
        return ()

    def meanwhile(calls, show_progress):
        counts.append(step())
        if ending:
            raise ending
        gate.touch()
        wait_for(calls, show_progress)

    fleet = pk.fleet(client, host_of=lambda worker: tmp_path.name)
    with mock.patch.object(visits, "_wait_for", meanwhile):
        if ending:
            with pytest.raises((ending, RuntimeError), match=r"^$|interrupted"):
                fleet.sweep(lambda: None, setup=setup)
        else:
            assert list(fleet.sweep(lambda: None, setup=setup, budget=0.1)) == [tmp_path.name]
    assert [*counts, step()] == [2, 0]


def test_a_hold_ends_with_its_client_and_leaves_other_holds(cluster, client, step):
    with distributed.Client(cluster, set_as_default=False) as other:
        other.run_on_scheduler(on_scheduler.hold, "theirs", other.id, 600)
        with visits._held_workers(client, 600):
            pass
        assert step() == 2
    while "theirs" in cluster.scheduler.plugins:
        client.nthreads()
    assert step() == 0


def test_a_hold_that_nobody_releases_runs_out(cluster, client, step):
    client.run_on_scheduler(on_scheduler.hold, "forgotten", client.id, 0)
    while "forgotten" in cluster.scheduler.plugins:
        client.nthreads()
    assert step() == 0
    with pytest.raises(RuntimeError, match=r"no workers.*adapt\(minimum=n\)"):
        pk.fleet(client).sweep(abs, [1])


def test_a_cluster_that_closes_when_idle_stays_open_while_it_is_held(cluster, client):
    scheduler = cluster.scheduler
    scheduler.idle_timeout = 1
    with visits._held_workers(client, 600):
        for _ in range(20):
            cluster.loop.add_callback(scheduler.check_idle)
            time.sleep(0.1)
        scheduler.idle_timeout, status = None, scheduler.status
    assert status == distributed.Status.running


@pytest.mark.parametrize(("call", "who"), [("run_on_scheduler", "scheduler"), ("run", "worker")])
def test_no_code_is_sent_to_another_python(client, call, who):
    def answer(function, *arguments, workers=None, **options):
        assert function is platform.python_version
        return dict.fromkeys(workers, "3.9.1") if workers else "3.9.1"

    with (
        mock.patch.object(client, call, answer),
        pytest.raises(RuntimeError, match=f"{who} .*runs Python 3.9.1"),
    ):
        pk.fleet(client).sweep(abs, [1])
