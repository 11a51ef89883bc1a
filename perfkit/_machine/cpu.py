"""The processor: its name, its caches, and how many cores this process may use."""

import math
import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple


class Caches(NamedTuple):
    """Data cache sizes in bytes. The defaults serve where the system does not say."""

    l1: int = 32 << 10
    l2: int = 512 << 10
    l3: int = 8 << 20


@cache
def cpu_name() -> str:
    if sys.platform == "darwin":
        return _sysctl("machdep.cpu.brand_string") or platform.machine()
    fields: dict[str, str] = {}
    for line in _read(Path("/proc/cpuinfo")).partition("\n\n")[0].splitlines():
        key, _, value = line.partition(":")
        fields[key.strip()] = value.strip()
    name = fields.get("model name") or platform.processor() or platform.machine()
    # Virtual machines give many generations one name; the model numbers tell them apart.
    model = [fields[key] for key in ("cpu family", "model", "CPU part") if key in fields]
    return f"{name} ({'/'.join(model)})" if model else name


@cache
def caches() -> Caches:
    """For planning. Where several cores share an L2, each counts on its part."""
    sizes = Caches(**_cache_sizes())
    return sizes._replace(l2=sizes.l2 // _cores_per_l2(), l3=max(sizes.l2, sizes.l3))


def reported_caches() -> tuple[int, ...]:
    """The sizes that the system itself gives, from the first level on."""
    return tuple(takewhile(bool, (_cache_sizes().get(level, 0) for level in Caches._fields)))


@cache
def cache_counts() -> tuple[int, ...]:
    """How many caches of each level the usable cores have. By default, all but the last are own."""
    sharers: dict[str, set[str]] = {}
    for cpu in os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ():
        for index in Path(f"/sys/devices/system/cpu/cpu{cpu}/cache").glob("index*"):
            level = "l" + _read(index / "level")
            sharers.setdefault(level, set()).add(_read(index / "shared_cpu_list"))
    cores = usable_cores()
    usual = zip(Caches._fields, (cores, -(-cores // _cores_per_l2()), 1), strict=True)
    return tuple(len(sharers.get(level, ())) or count for level, count in usual)


@cache
def _cache_sizes() -> dict[str, int]:
    found: dict[str, int] = {}
    if sys.platform == "darwin":
        keys = {"l1": "l1dcachesize", "l2": "l2cachesize", "l3": "l3cachesize"}
        found = {level: _of_fastest_cores(key) for level, key in keys.items()}
    for index in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        if _read(index / "type") != "Instruction":
            with suppress(ValueError):
                found["l" + _read(index / "level")] = int(_read(index / "size").rstrip("K")) << 10
    return {key: size for key, size in found.items() if size and key in Caches._fields}


def _cores_per_l2() -> int:
    return max(_of_fastest_cores("cpusperl2"), 1) if sys.platform == "darwin" else 1


def _of_fastest_cores(key: str) -> int:
    """On Apple silicon, the plain keys describe the efficiency cores."""
    return int(_sysctl(f"hw.perflevel0.{key}") or _sysctl(f"hw.{key}") or 0)


def usable_cores(root: Path = Path("/")) -> int:
    """Cores left to this process by its CPU affinity and its container's quota."""
    if hasattr(os, "sched_getaffinity"):
        visible = len(os.sched_getaffinity(0))
    else:
        visible = os.cpu_count() or 1
    # Rounded down: a thread too many gets the whole process throttled.
    return max(1, math.floor(min([visible, *_quotas(root)])))


def _quotas(root: Path) -> list[float]:
    """CPU quotas, in cores, of this process's control groups and of their ancestors."""
    mount = root / "sys/fs/cgroup"
    groups = {Path()}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            groups.update([group, *group.parents])
    quotas = []
    for group in groups:
        limits = [_read(mount / group / "cpu.max").split()]
        for version1 in (mount / "cpu" / group, mount / "cpu,cpuacct" / group):
            limits.append([_read(version1 / f"cpu.cfs_{part}_us") for part in ("quota", "period")])
        for limit in limits:
            if len(limit) == 2 and all(number.isdigit() for number in limit):
                quotas.append(int(limit[0]) / int(limit[1]))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _sysctl(key: str) -> str:
    command = ["/usr/sbin/sysctl", "-n", key]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
