"""`profile`, the way in."""

from collections.abc import Iterable, Mapping
from typing import Any, overload

from perfkit._machine.grid import make_grid
from perfkit._measure.by_case import jobs_by_case
from perfkit._measure.events import Listener
from perfkit._measure.job import Function, Setup, checked_job, require_function, thread_counts
from perfkit._measure.profiling.profiler import profiles_of
from perfkit._results.profiles.profile import Profile

# Those of `sweep` that mean something for one function whose lines are traced.
OPTIONS = {"budget", "max_time", "fresh", "sync", "gc", "xlabel", "title"}
OPTIONS |= {"isolate", "timeout", "processes", "over"}


@overload
def profile(
    function: Function, n_range: Iterable[float], *, cases: Mapping[Any, Setup], **options: Any
) -> dict[str, Profile]: ...
@overload
def profile(
    function: Function, n_range: Iterable[float], setup: Function | None = ..., **options: Any
) -> Profile: ...
def profile(
    function: Function,
    n_range: Iterable[float],
    setup: Function | None = None,
    *,
    cases: Mapping[Any, Setup] | None = None,
    threads: int | None = None,
    show_progress: bool = True,
    on_event: Listener | None = None,
    **options: Any,
) -> Any:
    """Find how the time and memory of each line grow with the size, and which line takes over.

    Args:
        function: It is given what `setup` makes for a size, or else the size itself.
        n_range: Sizes that you can afford. They must span a factor of 8 to show any growth.
        cases: In place of `setup`, a dict with one for each kind of input. The answer is then a
            dict with a profile for each.
        options: `budget`, `max_time`, `fresh`, `sync`, `gc`, `xlabel`, `title`, `isolate`,
            `timeout`, `processes` and `over`, as for `sweep`. The default budget is 12 s, and
            more if one traced call at each size takes longer.

    Raises:
        ValueError: If the function runs no Python source.
        RuntimeError: If a debugger or a coverage tool is tracing already.

    Ctrl-C returns what has been measured.
    """
    if unknown := options.keys() - OPTIONS:
        raise TypeError(f"profile() got an unexpected keyword argument {min(unknown)!r}")
    if isinstance(threads, Iterable):
        raise TypeError(f"a profile takes one thread count, got {threads!r}")
    kernels = [require_function("the function", function)]
    job = checked_job(kernels, make_grid(n_range, False, None), setup, None, **options)
    jobs = {"": job} if cases is None else jobs_by_case(job, cases)
    found = profiles_of(jobs.values(), thread_counts(threads)[0], on_event, show_progress)
    return found[0] if cases is None else dict(zip(jobs, found, strict=False))
