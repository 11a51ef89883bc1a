"""How much of the machine other programs are using."""

import time
from collections.abc import Callable

_SHORTEST_S = 0.2  # the system counts in ticks of about 10 ms


def watch_other_programs() -> Callable[[], float]:
    """Returns a function that gives the cores left to this process since now, on average."""
    import psutil

    def others_s() -> float:
        system = psutil.cpu_times()
        names = ("user", "nice", "system", "steal")
        return float(sum(getattr(system, name, 0) for name in names) - time.process_time())

    started, before, cores = time.perf_counter(), others_s(), psutil.cpu_count() or 1

    def free_cores() -> float:
        elapsed = time.perf_counter() - started
        return float(cores - (others_s() - before) / elapsed if elapsed > _SHORTEST_S else cores)

    return free_cores
