"""Runs kernels in a worker process, and replaces it when one of them crashes or hangs.

All kernels share the worker, so they are still interleaved on the same inputs.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfkit._machine.threads import get_num_threads
from perfkit._measure.bench import Checked, Crash, Failure, Hang, Turn
from perfkit._measure.job import Job
from perfkit._results.units import format_time

DEFAULT_PATIENCE_S = 20.0
LEAST_PATIENCE_S = 2.0
STARTUP_S = 120.0
_CALLS_BESIDE_SAMPLES = 4  # a turn also warms up
_SLACK = 4


def patience_for(job: Job) -> float:
    """The seconds after which a first call counts as hung."""
    if job.timeout is not None:
        return job.timeout
    if job.max_time is not None:
        return LEAST_PATIENCE_S + _SLACK * job.max_time
    return DEFAULT_PATIENCE_S if job.budget is None else max(LEAST_PATIENCE_S, job.budget / 2)


class _Worker:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
        self._timed_out = False
        root = str(Path(__file__).parents[2])
        start = f"import sys; sys.path.append({root!r}); import perfkit._measure.worker as w"
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"{start}; w.main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for the sweep, which then ends the worker
        )

    def ask(self, request: object, seconds: float) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        watchdog = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self._time_out)
        watchdog.start()
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            value, error = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._cause_of_death(seconds) from None
        finally:
            watchdog.cancel()
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        self._kill()
        with suppress(OSError), self._process, self._log:
            pass

    def _time_out(self) -> None:
        self._timed_out = True
        self._kill()

    def _kill(self) -> None:
        if hasattr(os, "killpg") and self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()

    def _cause_of_death(self, seconds: float) -> Crash:
        status = self._process.wait()
        if self._timed_out:
            return Hang(f"no answer within {format_time(seconds)}; timeout= allows more", seconds)
        how = f"exit status {status}"
        with suppress(ValueError):
            how = signal.Signals(-status).name
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 200))
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return Crash(f"the worker process ended with {how} {last_words}".strip())


class IsolatedBench:
    """The `Bench` for `isolate=True`."""

    def __init__(self, job: Job, threads: int | None) -> None:
        import cloudpickle

        try:
            subject = cloudpickle.dumps(job.subject)
        except Exception as error:
            message = f"isolate=True cannot send the kernels or setup to a worker process: {error}"
            raise TypeError(message) from error
        self._greeting = (sys.path, get_num_threads(), threads, subject)
        self._patience = patience_for(job)
        self._worker: _Worker | None = None
        self._size = math.nan
        # Seconds of each kernel's first call, by size, and which of them this worker has made.
        self._first_calls: dict[float, dict[int, float]] = defaultdict(dict)
        self._known: set[tuple[float, int]] = set()

    def load(self, size: float) -> None:
        self._size = size
        if self._worker is None:
            self._worker, self._known = _Worker(), set()
            try:
                self._worker.ask(self._greeting, STARTUP_S)
            except Crash as crash:
                self.close()
                raise RuntimeError(f"isolate=True could not start: {crash}") from None
        self._ask("load", (size,), max(self._patience, DEFAULT_PATIENCE_S))

    def check(self, kernel: int, within: float) -> Checked:
        self._catch_up()
        checked: Checked = self._run("check", kernel, (within,), calls=0)
        self._first_calls[self._size][kernel] = checked.seconds
        self._known.add((self._size, kernel))
        return checked

    def time(self, kernel: int, count: int, within: float) -> Turn:
        self._catch_up()
        turn: Turn = self._run("time", kernel, (count, within), calls=count)
        return turn

    def peak_bytes(self, kernel: int) -> int:
        self._catch_up()
        return int(self._run("peak_bytes", kernel, (), calls=1))

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _catch_up(self) -> None:
        """A new worker has to learn again which kernels change their inputs or need a wait."""
        while True:
            if self._worker is None:
                self.load(self._size)
            passed = self._first_calls[self._size]
            kernel = next((k for k in passed if (self._size, k) not in self._known), None)
            if kernel is None:
                return
            with suppress(Failure):  # it is reported when that kernel's own turn comes
                self._run("check", kernel, (math.inf,), calls=1)
                self._known.add((self._size, kernel))

    def _run(self, method: str, kernel: int, arguments: tuple[Any, ...], calls: int) -> Any:
        passed = self._first_calls[self._size]
        if calls and kernel not in passed:
            raise Failure(Crash("it failed when it was run again in a new worker process"))
        expected = (calls + _CALLS_BESIDE_SAMPLES) * passed.get(kernel, 0)
        try:
            return self._ask(method, (kernel, *arguments), self._patience + _SLACK * expected)
        except Failure:
            passed.pop(kernel, None)
            raise

    def _ask(self, method: str, arguments: tuple[Any, ...], seconds: float) -> Any:
        assert self._worker
        try:
            return self._worker.ask((method, arguments), seconds)
        except Crash as crash:
            self.close()
            raise Failure(crash) from None
