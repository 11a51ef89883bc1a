"""What this process has used so far, over all of its threads."""

import sys
import time

if sys.platform == "win32":
    import psutil

    _PROCESS = psutil.Process()

    def _page_faults() -> int:
        return int(_PROCESS.memory_info().num_page_faults)

else:
    import resource

    def _page_faults() -> int:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return usage.ru_minflt + usage.ru_majflt


def before() -> tuple[int, int]:
    """Page faults, and nanoseconds of CPU time. The time is read nearest to what is measured."""
    return _page_faults(), time.process_time_ns()


def since(start: tuple[int, int]) -> tuple[int, int]:
    cpu_ns = time.process_time_ns() - start[1]
    return _page_faults() - start[0], cpu_ns
