"""A planned call: the compiled steps that compute it, and the thread mode that runs them.

A step's runner is an entry `(program, addresses, n, thread_mode, scratch)` of five words.
`addresses` holds where each of its operands begins, the output first. `n` is their number of
elements if the plan serves contiguous arrays of any size, and otherwise 0. A runner returns 0, or
any other number to leave the call to Python.

Steps hand results on in temporary arrays, which lie before the scratch that runners get. A negative
operand is the offset of one from there, in bytes.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.loops import new_table
from perfkit._runtime import pool, scratch
from perfkit._runtime.arrays import address_in, item_of, length_of, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import call_address
from perfkit._runtime.target import CACHE_LINE
from perfkit._runtime.vectors import INT64, Pointer

_NO_MEMORY = -1
# The words of a plan. Each thread mode comes with the size from which the next one holds.
_SCRATCH, _TEMPORARIES, _FIRST_STEP, _THREAD_MODES = range(4)
_RUNNER, _LENGTH, _COUNT, _OPERANDS = range(4)  # of a step, whose program follows its operands


class Step(NamedTuple):
    runner: Entry
    program: Sequence[int]
    operands: Sequence[int]  # as places among the output and the inputs of the call
    scratch_bytes: int = 0


class Plan:
    """Sizes below `limits[k]` get `thread_modes[k]`. A thread mode of 0 leaves them to Python."""

    def __init__(
        self, steps: Sequence[Step], thread_modes: int | Sequence[int], limits: Sequence[int] = ()
    ) -> None:
        pool.prepare()
        self.steps, self.thread_modes = steps, thread_modes
        temporaries = max([0, *(-k for step in steps for k in step.operands)])
        self.scratch_bytes = temporaries + max((step.scratch_bytes for step in steps), default=0)
        words = [self.scratch_bytes, temporaries, 0]
        thread_modes = [thread_modes] if isinstance(thread_modes, int) else thread_modes
        for thread_mode, limit in zip(thread_modes, (*limits, sys.maxsize), strict=True):
            words += [thread_mode, min(limit, sys.maxsize)]
        words[_FIRST_STEP] = len(words)
        for runner, program, operands, _ in steps:
            length = _OPERANDS + len(operands) + len(program)
            words += [runner.address, length, len(operands), *operands, *program]
        self.words = np.array([*words, 0], INT64)

    def run(self, *arrays: np.ndarray, n: int = 0) -> int:
        """On arrays that the caller has checked. Returns what the last runner did."""
        status: int = run_plan.call(self.words, arrays, n)
        if status == _NO_MEMORY:
            raise MemoryError(f"perfkit cannot allocate {self.scratch_bytes:,} bytes to work in")
        return status


@jit(inline=True)
def thread_mode_for(plan: Pointer, n: int) -> Any:
    while n >= plan[_THREAD_MODES + 1]:
        plan += 2
    return plan[_THREAD_MODES]


@jit(inline=True)
def run_steps(plan: Pointer, addresses: Pointer, n: int, thread_mode: int) -> Any:
    block = scratch.borrow(plan[_SCRATCH] + 2 * CACHE_LINE) if plan[_SCRATCH] else 0
    if plan[_SCRATCH] and not block:
        return _NO_MEMORY
    step, own, status = plan + plan[_FIRST_STEP], new_table(), 0
    room = (block + 2 * CACHE_LINE & -CACHE_LINE) + plan[_TEMPORARIES]
    while step[_RUNNER] and not status:
        for k in range(step[_COUNT]):
            place = step[_OPERANDS + k]
            own[k] = addresses[place] if place >= 0 else room + place
        program = step + (_OPERANDS + step[_COUNT])
        status = call_address(step[_RUNNER], (program, own, n, thread_mode, room))
        step += step[_LENGTH]
    if block:
        scratch.give_back(block)
    return status


@jit("object object int")
def run_plan(words: Pointer, arrays: Pointer, n: int) -> Any:
    plan, addresses = words_in(words), new_table()
    for k in range(length_of(arrays)):
        addresses[k] = address_in(item_of(arrays, k))
    return run_steps(plan, addresses, n, thread_mode_for(plan, n))
