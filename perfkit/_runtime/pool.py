"""The thread pool.

A job is a function and a number of chunks. The caller deals the chunks into one slot per
thread, itself included. Each thread empties its own slot, which keeps the same data in the same
core's cache from call to call, and then steals from the others. So the caller never waits for a
worker that has not started.

A slot's countdown is published after the job's description, and a thread reads the description
only after it has claimed a chunk by compare-and-swap. A claim that was delayed into the next job
is then simply a claim on that job.

Workers are native threads that never hold the GIL. They spin briefly after a job, then park on
a lock. The pool's memory is never freed, so nothing has to happen at exit.
"""

import ctypes
import os
import sys
from functools import cache
from typing import Any

from perfkit._machine.threads import MAX_THREADS
from perfkit._runtime import placement
from perfkit._runtime.jit import jit
from perfkit._runtime.native import (
    address_of,
    atomic_add,
    atomic_load,
    atomic_store,
    c_function,
    call_address,
    compare_and_swap,
    fence,
    float_mode,
    pause,
    set_float_mode,
    shared_words,
    words_at,
)
from perfkit._runtime.tracing import job as job
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import INT64, Pointer

# A thread mode says how to run a job: a thread count in the low bits, and these flags.
THREADS = 0xFFFF
WAKE = 1 << 16  # worth waking parked workers for, even as an occasional call
RELEASE_GIL = 1 << 17  # long enough to risk waiting for the GIL afterwards

SPIN_NS = 250_000  # outlasts the Python between two calls of a loop
_STREAK_NS = 50_000  # back-to-back calls for this long are a hot loop, and wake the workers
# On Windows a timed wait for a lock lasts until the next tick of a 64 Hz clock.
_NAP_US = 15_625 if sys.platform == "win32" else 50
_PATIENCE_NS = 40 * 1000 * _NAP_US  # after this a caller naps between looks, which adds little

# Offsets in words. What different threads write lies 128 bytes apart.
_LAUNCH, _WORKER = 0, 1
_BUSY, _STARTED, _NAP_LOCK, _STREAK_START, _LAST_END = range(16, 21)
_DONE = 32
_SLOTS, _SLOT_WORDS = 48, 48
# A countdown is threads << 32 | chunks left.
_COUNTDOWN, _FUNCTION, _ARGUMENTS, _END, _GOAL, _FLOAT_MODE = range(6)
_PARKED, _LOCK, _INDEX, _PLACEMENT = range(16, 20)
_LEFT = 0xFFFF_FFFF
_WORDS = _SLOTS + _SLOT_WORDS * MAX_THREADS


def _allocate_for_ever() -> Any:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    address = prototype(("PyMem_RawCalloc", ctypes.pythonapi))(_WORDS + 16, 8)
    return (ctypes.c_int64 * _WORDS).from_address(address + -address % 128)


_memory = _allocate_for_ever()
_state = shared_words("perfkit_pool", ctypes.addressof(_memory))

_new_lock = c_function("PyThread_allocate_lock")
_acquire = c_function("PyThread_acquire_lock")
_acquire_timed = c_function("PyThread_acquire_lock_timed")
_release = c_function("PyThread_release_lock")
_start_thread = c_function("PyThread_start_new_thread")
_drop_gil = c_function("PyEval_SaveThread")
_take_gil = c_function("PyEval_RestoreThread")
if sys.platform == "win32":
    _yield_core = c_function("SwitchToThread", ctypes.windll.kernel32)
else:
    _yield_core = c_function("sched_yield", ctypes.CDLL(None))

if sys.version_info >= (3, 13):
    _read_clock = c_function("PyTime_PerfCounterRaw")
    _one_word = stack_array(INT64, 1)

    @jit
    def _now() -> Any:
        reading = _one_word()
        _read_clock((reading,))
        return reading[0]

else:
    _read_clock = c_function("_PyTime_GetPerfCounter")

    @jit
    def _now() -> Any:
        return _read_clock(())


@jit
def _work(thread: int, threads: int) -> None:
    """Run chunks from this thread's slot, then from each other slot."""
    state = _state()
    for step in range(threads):
        owner = thread + step - (threads if thread + step >= threads else 0)
        slot = state + (_SLOTS + _SLOT_WORDS * owner)
        finished = 0
        while True:
            countdown = atomic_load(slot + _COUNTDOWN)
            if countdown & _LEFT == 0 or thread >= countdown >> 32:
                break
            if compare_and_swap(slot + _COUNTDOWN, countdown, countdown - 1):
                chunk = slot[_END] - (countdown & _LEFT)
                # The caller's, so that no bit of the result depends on who ran a chunk.
                if thread and slot[_FLOAT_MODE] != float_mode():
                    set_float_mode(slot[_FLOAT_MODE])
                call_address(slot[_FUNCTION], (slot[_ARGUMENTS], chunk, thread))
                finished += 1
        if finished:
            atomic_add(state + _DONE, finished)


@jit("int")
def _worker(slot_address: int) -> None:
    slot = words_at(slot_address)
    spins = idle_since = seen = 0
    while True:
        countdown = atomic_load(slot + _COUNTDOWN)
        if countdown & _LEFT:
            _work(slot[_INDEX], countdown >> 32)
            spins = 0
            continue
        pause()
        spins += 1
        if spins & 63:
            continue
        _yield_core(())
        # A job whose chunks were all stolen still shows that calls keep coming.
        if spins == 64 or slot[_GOAL] != seen:
            idle_since, seen = _now(), slot[_GOAL]
        elif _now() - idle_since > SPIN_NS:
            placement.remember(slot + _PLACEMENT)
            atomic_store(slot + _PARKED, 1)
            fence()
            # Whoever clears the flag owns the wake-up: if the caller did, its release is due.
            has_work = atomic_load(slot + _COUNTDOWN) & _LEFT
            if not (has_work and compare_and_swap(slot + _PARKED, 1, 0)):
                _acquire((slot[_LOCK], 1))
                placement.restore(slot + _PLACEMENT)
            spins = 0


@jit
def _held_lock() -> int:
    lock = _new_lock(())
    if lock:
        _acquire((lock, 1))
    return lock


@jit
def _hire(state: Pointer, threads: int) -> Any:
    """Start the workers that are missing. Returns how many threads there are to use."""
    if not state[_NAP_LOCK]:
        state[_NAP_LOCK] = _held_lock()
    while state[_NAP_LOCK] and state[_STARTED] + 1 < threads:
        slot = state + (_SLOTS + _SLOT_WORDS * (state[_STARTED] + 1))
        slot[_INDEX] = state[_STARTED] + 1
        if not slot[_LOCK]:
            slot[_LOCK] = _held_lock()
        if not slot[_LOCK] or _start_thread((state[_WORKER], address_of(slot))) & _LEFT == _LEFT:
            break
        state[_STARTED] += 1
    return state[_STARTED] + 1


@jit
def _share(function: int, arguments: int, chunks: int, threads: int) -> None:
    """Run a job on `threads` threads. The caller holds the pool."""
    state = _state()
    if state[_STARTED] + 1 < threads:
        threads = _hire(state, threads)
    goal, mode = state[_DONE] + chunks, float_mode()
    end = 0
    for thread in range(threads):
        slot = state + (_SLOTS + _SLOT_WORDS * thread)
        dealt = (chunks - end) // (threads - thread)
        end += dealt
        slot[_FUNCTION], slot[_ARGUMENTS], slot[_END], slot[_GOAL] = function, arguments, end, goal
        slot[_FLOAT_MODE] = mode
        atomic_store(slot + _COUNTDOWN, threads << 32 | dealt)
    fence()
    for thread in range(1, threads):
        slot = state + (_SLOTS + _SLOT_WORDS * thread)
        if atomic_load(slot + _PARKED) and compare_and_swap(slot + _PARKED, 1, 0):
            placement.send_elsewhere(slot + _PLACEMENT)
            _release((slot[_LOCK],))
    _work(0, threads)
    spins = waiting_since = 0
    while atomic_load(state + _DONE) != goal:
        pause()
        spins += 1
        if spins == 256:
            waiting_since = _now()
        elif spins & 255 == 0:
            # A worker may be waiting for this very core.
            _yield_core(())
            if _now() - waiting_since > _PATIENCE_NS:
                _acquire_timed((state[_NAP_LOCK], _NAP_US, 0))


@jit("int int int int")
def _launch(function: int, arguments: int, chunks: int, thread_mode: int) -> None:
    state = _state()
    python_thread = _drop_gil(()) if thread_mode & RELEASE_GIL else 0
    threads = thread_mode & THREADS if thread_mode & THREADS < chunks else chunks
    # A second caller, or a job inside a job, finds the pool busy and runs alone.
    holds_pool = threads > 1 and compare_and_swap(state + _BUSY, 0, 1)
    shared = holds_pool
    if holds_pool and not thread_mode & WAKE:
        first_worker = state + (_SLOTS + _SLOT_WORDS)
        if not state[_STARTED] or atomic_load(first_worker + _PARKED):
            now = _now()
            if now - state[_LAST_END] > SPIN_NS:
                state[_STREAK_START] = now
            shared = now - state[_STREAK_START] > _STREAK_NS
    if shared:
        _share(function, arguments, chunks, threads)
    else:
        for chunk in range(chunks):
            call_address(function, (arguments, chunk, 0))
    if holds_pool:
        if not shared:
            state[_LAST_END] = _now()
        atomic_store(state + _BUSY, 0)
    if thread_mode & RELEASE_GIL:
        _take_gil((python_thread,))


@cache
def prepare() -> None:
    """Load the pool's code, as must be done before any job runs. No thread starts yet."""
    _memory[_WORKER] = _worker.address
    _memory[_LAUNCH] = _launch.address


def run_callback(function: int, chunks: int, thread_mode: int) -> None:
    """Run a C function `(unused, chunk, thread)` on every chunk."""
    prepare()
    _launch.call(function, 0, chunks, thread_mode)


def _forget_workers() -> None:
    ctypes.memset(ctypes.addressof(_memory) + 8 * _BUSY, 0, 8 * (_WORDS - _BUSY))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


@jit(inline=True)
def run(job: tuple[int, int], chunks: int, thread_mode: int) -> None:
    """Run every chunk of a job, and return when all are done. The caller holds the GIL."""
    call_address(_state()[_LAUNCH], (job[0], job[1], chunks, thread_mode))
