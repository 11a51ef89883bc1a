"""The process behind `isolate=True`: a `LocalBench` that answers requests on a pipe."""

import ctypes
import os
import pickle
import signal
import sys
import traceback
from contextlib import nullcontext
from typing import IO, Any

import cloudpickle

from perfkit._machine.threads import limit_threads, set_num_threads
from perfkit._measure.bench import Failure
from perfkit._measure.local_bench import LocalBench

_PR_SET_PDEATHSIG = 1


def main() -> None:
    # Whatever the kernels read or print must stay off the pipes.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform == "linux":  # a hung kernel must not outlive a killed sweep
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    sys.path[:], own_threads, limit, pickled_subject = pickle.load(requests)
    bench = LocalBench(pickle.loads(pickled_subject))
    set_num_threads(own_threads)
    with nullcontext() if limit is None else limit_threads(limit):
        _reply(replies, None, None)
        while True:
            method, arguments = pickle.load(requests)
            try:
                _reply(replies, getattr(bench, method)(*arguments), None)
            except Failure as failure:
                _reply(replies, None, Failure(_portable(failure.error)))
            except Exception as error:
                _reply(replies, None, _portable(error))


def _reply(replies: IO[bytes], value: Any, error: BaseException | None) -> None:
    replies.write(cloudpickle.dumps((value, error)))
    replies.flush()


def _portable(error: BaseException) -> BaseException:
    """The error with its traceback as a note, in a form that survives pickling."""
    note = "In the worker process:\n" + "".join(traceback.format_tb(error.__traceback__)[-3:])
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(note)
    return copy
