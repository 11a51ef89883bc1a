"""The one way to run code in a newly started interpreter. `serving.py` is the other end.

A fleet sends this module to its hosts by value, so its top level imports nothing of perfkit.
"""

import ctypes
import math
import os
import pickle
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

STARTUP_S = 120.0
SLACK = 4  # before a call counts as hung, it also gets this many times what it should take

_ROOT = str(Path(__file__).parents[3])
_SERVE = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from perfkit._measure.workers.serving import serve; serve()"
)
# A second, idle process ends the worker when the parent's end of a pipe closes. Unlike a thread in
# the worker it works while a kernel holds the GIL, and unlike a signal it works on every system.
_GUARD = "import os, sys; os.read(0, 1); getattr(os, 'killpg', os.kill)(int(sys.argv[1]), 9)"
# Ctrl-C is for the parent, which then ends the worker.
_OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
# Where other systems have a signal, Windows has an exit status.
_WINDOWS_FAULTS = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000374: "a corrupted heap",
    0xC0000409: "an abort",
}


class Crash(RuntimeError):
    """The worker died."""


class Hang(Crash):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class NoWorker(RuntimeError):
    """It died as it started. What other workers have measured still holds."""


class Worker:
    """A process that makes calls on request. It never outlives this one.

    It is this interpreter, with our import path, unless a `command` starts one that calls `serve`.
    """

    def __init__(
        self, environment: Mapping[str, str] | None = None, command: Sequence[str] = ()
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
        self._timed_out = self._is_killed = False
        self._process = subprocess.Popen(
            command or [sys.executable, "-c", _SERVE, *map(str, sys.path), _ROOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            **_OWN_GROUP,
        )
        self._end_job = _put_in_job(self._process.pid, owner=self)
        # Until its first request, the worker ends by itself when its input closes.
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, str(self._process.pid)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **_OWN_GROUP,
        )
        assert self._guard.stdin
        if hasattr(os, "register_at_fork"):  # or a forked child would hold the pipe open
            os.register_at_fork(after_in_child=self._guard.stdin.close)

    def call(
        self, function: Callable[..., Any] | str, *args: Any, timeout: float = math.inf
    ) -> Any:
        """Make the call there, and return or raise what it does.

        A name stands for a method of the object that `keep` made.
        """
        return unpacked(self.exchange(packed(function, *args), timeout))

    def keep(self, make: Callable[..., Any], *args: Any) -> None:
        """Make an object there, in place of the last one."""
        self.call("keep", make, *args, timeout=STARTUP_S)

    def exchange(self, request: bytes, timeout: float) -> bytes:
        """As `call`, for one who must not unpickle the reply."""
        assert self._process.stdin
        assert self._process.stdout
        watchdog = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self._time_out)
        try:
            if timeout < math.inf:
                watchdog.start()
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
            reply: bytes = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._cause_of_death(timeout) from None
        finally:
            watchdog.cancel()
        return reply

    @contextmanager
    def running(self) -> Iterator[None]:
        """Afterwards it is suspended, where the system can, so that its threads take no core."""
        self._signal("SIGCONT")
        try:
            yield
        finally:
            self._signal("SIGSTOP")

    def close(self) -> None:
        self._kill()
        self._guard.kill()
        with suppress(OSError), self._log, self._guard, self._process:
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _time_out(self) -> None:
        self._timed_out = True
        self._kill()

    def _kill(self) -> None:
        self._signal("SIGKILL")
        self._is_killed = True
        self._process.kill()
        self._end_job()

    def _signal(self, name: str) -> None:
        """Also to whatever the kernels have started."""
        if hasattr(os, "killpg") and not self._is_killed:  # later, its number may be another's
            with suppress(OSError):
                os.killpg(self._process.pid, signal.Signals[name])

    def _cause_of_death(self, seconds: float) -> Crash:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)  # its pipes close a moment before it has a status
        self._kill()
        status = self._process.wait()
        if self._timed_out:
            return Hang(f"no answer within {seconds:.3g} s", seconds)
        how = _WINDOWS_FAULTS.get(status, f"exit status {status}")
        with suppress(ValueError):
            how = signal.Signals(-status).name
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 200))
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return Crash(f"the worker process ended with {how}{': ' if last_words else ''}{last_words}")


def _put_in_job(pid: int, owner: object) -> Callable[[], object]:
    """Returns a function that ends the process and all that it starts, as our own end also does.

    It is for Windows, which cannot kill a process group.
    """
    if sys.platform != "win32":
        return lambda: None
    kernel = ctypes.WinDLL("kernel32")  # a handle fits the C int that ctypes assumes
    extended_limits, kill_on_close, set_quota_and_terminate = 9, 0x2000, 0x101
    limits = (ctypes.c_uint64 * 18)(0, 0, kill_on_close)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
    job = kernel.CreateJobObjectW(None, None)
    kernel.SetInformationJobObject(job, extended_limits, limits, ctypes.sizeof(limits))
    process = kernel.OpenProcess(set_quota_and_terminate, False, pid)
    kernel.AssignProcessToJobObject(job, process)  # if refused, the guard still ends the worker
    kernel.CloseHandle(process)
    return weakref.finalize(owner, kernel.CloseHandle, job)


def varied_environment() -> dict[str, str]:
    """Ours, with another hash seed. The padding moves the stack even where the system does not."""
    seed, padding = str(1 + secrets.randbelow(2**32 - 1)), "x" * secrets.randbelow(4096)
    return {**os.environ, "PYTHONHASHSEED": seed, "_PERFKIT_PADDING": padding}


def packed(function: Callable[..., Any] | str, *args: Any) -> bytes:
    from perfkit._machine.functions import pickled  # a fleet's hosts only pass requests on

    return pickled((function, args))


def unpacked(reply: bytes) -> Any:
    value, error = pickle.loads(reply)
    if error is not None:
        raise error
    return value
