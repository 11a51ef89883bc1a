"""Kernels that are quick only because they remember an answer.

A slow first call proves nothing: compiling, planning, cold caches and parked threads all cause one.
It only decides whether the further calls here are worth making.
"""

import enum
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from perfkit._machine.reads import Reads
from perfkit._measure.arguments.contents import holds, objects_used, only_forwards
from perfkit._measure.arguments.copies import copy_of
from perfkit._measure.job import Subject
from perfkit._results import ResultWarning
from perfkit._results.wording.units import format_time

# A call did real work that its repeats did not if it took this many times as long, and this long.
SLOWER = 25
LEAST_NS = 20_000
# An argument remembers if every one of this many unused copies is slow.
_COPIES = 3
# Without other evidence, first calls must grow by this much over this many sizes, and repeats not.
_GROWTH, _GROWING_SIZES = 4, 3
# A call as short as the first can only look something up. One as long as the second was not just
# cold, and a kernel that compiles for each shape has no repeats that short.
_LOOKUP_NS, _WORK_NS = 250, 500_000
_CLEAR = "Time the function without its cache, or clear the cache in the kernel."

Call = Callable[[Sequence[Any]], tuple[Any, float]]  # from arguments to result and nanoseconds


class Pace(NamedTuple):
    """One kernel at one size, in nanoseconds."""

    first: float
    repeated: float

    @property
    def starts_slowly(self) -> bool:
        return self.first > max(SLOWER * self.repeated, LEAST_NS)


class CacheFinder:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._paces: dict[int, dict[float, Pace]] = defaultdict(dict)
        self._found: set[int] = set()
        self._in_dict: set[tuple[int, float]] = set()

    def note(self, kernel: int, size: float, answer: object, reads: Reads) -> None:
        """Whether a first answer is in a dict that the kernel's code adds to."""
        written = (read.value for name, read in reads.named.items() if reads.writes(name, read))
        dicts = (each for each in written if isinstance(each, dict))
        if answer is not None and any(answer is v for each in dicts for v in [*each.values()]):
            self._in_dict.add((kernel, size))

    def suspects(self, size: float, paces: dict[int, Pace]) -> list[int]:
        """The kernels to examine at this size."""
        for kernel, pace in paces.items():
            self._paces[kernel][size] = pace
        waiting = [kernel for kernel in paces if kernel not in self._found]
        slow = [kernel for kernel in waiting if paces[kernel].starts_slowly]
        # One kernel's first call may have filled the cache that another reads by a longer way.
        quick = max((max(2 * paces[kernel].repeated, LEAST_NS) for kernel in slow), default=0)
        return [
            kernel
            for kernel in waiting
            if paces[kernel].repeated <= quick
            or (len(self._paces[kernel]) == 1 and self._memoised(kernel))
            or (kernel, size) in self._in_dict
        ]

    def examine(
        self, kernel: int, size: float, unused: Sequence[Any], call: Call, is_fresh: bool
    ) -> ResultWarning | None:
        """`unused` are arguments that no kernel has seen, and they stay so.

        `is_fresh` says that the timings were on new copies, where a cache on one does no harm.
        """
        pace = self._paces[kernel][size]
        try:
            arguments = copy_of(list(unused))
        except Exception:
            return None
        call(arguments)
        hits = self._hits(kernel)
        (once, _), (again, _) = call(arguments), call(arguments)
        is_same = once is again and once is not None
        is_output = is_same and holds(arguments, once)
        is_stored = is_same and not is_output and _was_not_computed(once, pace)
        function = self._subject.kernels[kernel]
        is_direct = (is_same and only_forwards(function)) or any(
            function is f for f in self._memoised(kernel)
        )
        if self._hits(kernel) > hits and (is_direct or is_stored):
            return self._warning(kernel, "by functools.cache or lru_cache", _CLEAR)
        # An earlier sweep may have filled it, so that no call here was slow.
        if is_stored and (kernel, size) in self._in_dict:
            return self._warning(kernel, "in a dict", _CLEAR)
        if not is_fresh and (new_ns := self._on_new_copies(arguments, unused, call)):
            evidence = f"on its input: {_contrast(new_ns, pace.repeated, 'on a new input')}"
            return self._warning(kernel, evidence, "fresh=True gives every call a new copy.")
        is_lookup = self._is_later(kernel) and pace.repeated < _LOOKUP_NS < _WORK_NS < pace.first
        is_memory = is_stored and self._is_memory(kernel, once)
        grows = self._grows(kernel) and not is_output  # as the page faults of a new output do
        if pace.starts_slowly and (is_lookup or is_memory or grows):
            return self._warning(kernel, f"in the kernel: {_contrast(*pace, 'at first')}", _CLEAR)
        return None

    def _on_new_copies(self, used: Sequence[Any], unused: Sequence[Any], call: Call) -> float:
        """The least time on a new copy, if each is far slower than a repeat just before; else 0."""
        times = []
        for _ in range(_COPIES):
            new = copy_of(list(unused))
            call(used)  # copying lets caches cool and threads park
            repeated = call(used)[1]
            times.append(call(new)[1])
            if not Pace(times[-1], repeated).starts_slowly:
                return 0.0
        return min(times)

    def _is_later(self, kernel: int) -> bool:
        """Whether this is not the first call of all, which may have compiled."""
        return len(self._paces[kernel]) > 1

    def _is_memory(self, kernel: int, answer: object) -> bool:
        """Whether the object that came twice is no constant, nor the work of a compiler."""
        if any(answer is each for each in objects_used(self._subject.kernels[kernel])):
            return False
        return self._is_later(kernel) or isinstance(answer, float | int | np.number)

    def _grows(self, kernel: int) -> bool:
        _, *sizes = self._paces[kernel]  # the first of all may have compiled
        paces = [self._paces[kernel][size] for size in sizes[-_GROWING_SIZES:]]
        repeats = [pace.repeated for pace in paces]
        return (
            len(paces) == _GROWING_SIZES
            and all(pace.starts_slowly for pace in paces)
            and sizes[-1] == max(sizes)  # among sizes that are filled in later, it is chance
            and all(a.first < b.first for a, b in pairwise(paces))
            and paces[-1].first > _GROWTH * paces[0].first
            and max(repeats) < 2 * min(repeats)
        )

    def _memoised(self, kernel: int) -> list[Any]:
        used = objects_used(self._subject.kernels[kernel])
        return [each for each in used if type(each).__name__ == "_lru_cache_wrapper"]

    def _hits(self, kernel: int) -> int:
        return sum(each.cache_info().hits for each in self._memoised(kernel))

    def _warning(self, kernel: int, evidence: str, cure: str) -> ResultWarning:
        self._found.add(kernel)
        label = self._subject.labels[kernel]
        text = (
            f"The answer of '{label}' seems cached {evidence}. Only recalling it was timed. {cure}"
        )
        return ResultWarning(text, "cached", [label])


def _was_not_computed(answer: Any, pace: Pace) -> bool:
    """Whether getting this very object twice shows that it was stored."""
    if isinstance(answer, str | bytes | tuple):
        return len(answer) > 1  # Python has only one of each that is shorter
    if isinstance(answer, int | np.bool_):
        return abs(int(answer)) > 256  # and of each small number
    if isinstance(size := getattr(answer, "nbytes", None), int) and not np.isscalar(answer):
        # A buffer may be filled again, but no machine writes 1,000 bytes in a nanosecond.
        return pace.repeated < size / 1000
    return not isinstance(answer, enum.Enum | type)


def _contrast(slow_ns: float, quick_ns: float, when: str) -> str:
    slow, quick = format_time(slow_ns * 1e-9), format_time(quick_ns * 1e-9)
    return f"a call took {slow} {when}, and {quick} when repeated"
