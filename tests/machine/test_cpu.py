import os
from types import SimpleNamespace

import psutil
import pytest

import perfkit as pk
from perfkit._machine import cpu, load
from perfkit._machine.cpu import usable_cores

V2, V1 = "sys/fs/cgroup", "sys/fs/cgroup/cpu"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({f"{V2}/cpu.max": "100000 100000"}, 1),
        ({f"{V2}/cpu.max": "max 100000"}, 16),
        ({f"{V2}/cpu.max": "20000 100000"}, 1),
        ({f"{V2}/cpu.max": "6400000 100000"}, 16),
        ({"proc/self/cgroup": "0::/pod/box", f"{V2}/pod/cpu.max": "350000 100000"}, 3),
        ({f"{V1}/cpu.cfs_quota_us": "200000", f"{V1}/cpu.cfs_period_us": "100000"}, 2),
        ({f"{V1}/cpu.cfs_quota_us": "-1", f"{V1}/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_quota_limits_sixteen_visible_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_follows_affinity_and_the_environment(python):
    program = """
        import os, perfkit
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(perfkit.get_num_threads())
    """
    assert python(program, PERFKIT_NUM_THREADS="") == "1"
    assert python(program, PERFKIT_NUM_THREADS="5") == "5"


@pytest.mark.parametrize("count", [0, -1, 10_000, 1.5, "2", True])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises((TypeError, ValueError), match="thread count"):
        pk.set_num_threads(count)


def test_importing_loads_nothing_heavy(python):
    program = """
        import sys, perfkit
        heavy = {"numba", "llvmlite", "matplotlib", "ipywidgets", "scipy", "perfplot"}
        perfkit.sweep([abs], [1], budget=0.05, show_progress=False)
        print(sorted(heavy & set(sys.modules)))
    """
    assert python(program) == "[]"


def test_apple_silicon_is_described_by_its_performance_cores(monkeypatch):
    fast = {"l1dcachesize": 128 << 10, "l2cachesize": 16 << 20, "cpusperl2": 4}
    values = {f"hw.perflevel0.{key}": str(value) for key, value in fast.items()}
    values |= {"hw.l1dcachesize": "65536", "hw.l2cachesize": "4194304"}
    monkeypatch.setattr(cpu, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(cpu, "os", SimpleNamespace(cpu_count=lambda: 8))
    monkeypatch.setattr(cpu, "_sysctl", lambda key: values.get(key, ""))
    monkeypatch.setattr(cpu, "_read", lambda path: "")
    monkeypatch.setattr(cpu, "_cache_sizes", cpu._cache_sizes.__wrapped__)
    assert cpu.reported_caches() == (128 << 10, 16 << 20)
    assert cpu.caches.__wrapped__() == (128 << 10, 4 << 20, 16 << 20)
    assert cpu.cache_counts.__wrapped__() == (8, 2, 1)


@pytest.mark.parametrize(("busy", "is_used"), [({0, 1}, True), (set(range(2, 64)), False)])
def test_only_the_cores_of_this_process_count_as_busy(monkeypatch, busy, is_used):
    moments = iter(range(2))

    def cpu_times(percpu):
        now = next(moments)
        return [SimpleNamespace(user=now * (core in busy)) for core in range(64)]

    monkeypatch.setattr(psutil, "cpu_times", cpu_times)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)
    assert load.others_use_cores() == is_used
