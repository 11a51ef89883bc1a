"""The fresh process in which a host measures.

Sent by value, like `station`: importing this package would load Numba beside a user's kernels.
"""

import ctypes
import os
import pickle
import signal
import sys
import threading
import traceback

import cloudpickle

_PR_SET_PDEATHSIG = 1


def main(pickled_call: bytes, worker_pid: int) -> None:
    """Write the pickled `(value, error)` of the call to the standard output, which is a file."""
    # Whatever the kernels print must stay out of the reply.
    reply = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _end_with(worker_pid)
    try:
        from perfkit._machine.facts import this_machine

        this_machine()  # slow the first time, which should not come out of the budget
        answer = cloudpickle.dumps((pickle.loads(pickled_call)(), None))
    except Exception as error:
        answer = cloudpickle.dumps((None, _portable(error)))
    reply.seek(0)
    reply.write(answer)
    reply.flush()
    os._exit(0)  # a thread that a kernel left running must not hold up the host


def _end_with(worker_pid: int) -> None:
    """The host's lock goes with the worker, so a measurement must not outlive it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != worker_pid:
            os._exit(1)
    else:
        import psutil

        def watch() -> None:
            psutil.Process(worker_pid).wait()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def _portable(error: Exception) -> Exception:
    try:
        copy: Exception = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note("On the host:\n" + "".join(traceback.format_tb(error.__traceback__)[-3:]))
    return copy
