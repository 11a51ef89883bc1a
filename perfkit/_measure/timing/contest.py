"""Whether a kernel's threads had to share their cores with other programs.

The waiting of one thread can be taken out of its time. That of several cannot, since nothing says
which of them the others were waiting for.
"""

import math
import os
from collections import defaultdict

from perfkit._machine import load
from perfkit._measure.timing.other_threads import OtherThreads
from perfkit._measure.timing.timer import Batch
from perfkit._results.usage import HELPED_SHARE

# Over a machine's other cores, this is how a process sees that its own few are taken.
_WAITING_SHARE = 0.2


class Contest:
    def __init__(self, own_threads: OtherThreads) -> None:
        self._own_threads = own_threads
        # By kernel and size, the seconds of its helpers less their least share.
        self._help: dict[int, dict[float, float]] = defaultdict(lambda: defaultdict(float))
        self._waited_s = self._timed_s = 0.0
        self._rivals = 0

    def before_turn(self) -> None:
        self._rivals = load.ready_threads() - 1

    def marked(self, kernel: int, size: float, batches: list[Batch]) -> list[Batch]:
        """With `load_seconds`, where the kernel has threads and cores were not free for them."""
        for batch in batches:
            self._help[kernel][size] += (batch.helper_seconds or 0) - HELPED_SHARE * batch.seconds
            self._waited_s += batch.waited_seconds or 0
            self._timed_s += batch.seconds
        # A helper that gets no core does no work, so smaller sizes speak for it too.
        if not any(n <= size and seconds > 0 for n, seconds in self._help[kernel].items()):
            return batches
        used = max(((b.cpu_seconds or 0) / b.seconds for b in batches), default=1)
        if not self._lacks(min(load.own_cores(), 2 * math.ceil(used))):
            return batches
        least = ((b.cpu_seconds or 0) / load.own_cores() for b in batches)
        return [
            batch._replace(load_seconds=max(batch.seconds - each, HELPED_SHARE * batch.seconds))
            for batch, each in zip(batches, least, strict=True)
        ]

    def _lacks(self, cores: int) -> bool:
        """A thread that is only about to sleep is not ready both before a turn and after it."""
        rivals = min(self._rivals, load.ready_threads() - 1 - len(self._own_threads.running()))
        is_waiting = self._waited_s > _WAITING_SHARE * self._timed_s
        return is_waiting or (os.cpu_count() or 1) - rivals < cores
