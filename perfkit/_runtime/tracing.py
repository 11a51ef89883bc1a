"""`traced` lets jitted code call a Python function over vectors and pointers.

Numba compiles the loops and the scalar arithmetic; traced functions supply the vector
instructions inside them. Values cross as numbers, pointers, vectors and tuples of these.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from perfkit._runtime.vectors import ADDRESS, Pointer, builder, llvm_type

undeclared: list[Any] = []  # Numba learns of them only if something has to be compiled


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `function` callable from jitted code, where its instructions are inlined."""

    def stand_in(*arguments: Any) -> None:
        raise TypeError("this function can only be called from compiled code")

    vars(stand_in)["traced"] = function
    undeclared.append(stand_in)
    return stand_in


def job(body: Callable[..., None], arguments: Any) -> tuple[int, int]:
    """Stands for the calls `body(arguments, chunk, thread)`, which the pool makes.

    The arguments stay on the stack of the function that made the job, which must also run it.
    """
    raise TypeError("this function can only be called from compiled code")


def on_stack(dtype: np.dtype, count: int) -> Pointer:
    """`count` uninitialised values on the stack of the function that is being compiled."""
    with builder().goto_entry_block():
        memory = builder().alloca(ir.ArrayType(llvm_type(dtype), count))
    memory.align = 64
    return Pointer(builder().bitcast(memory, ADDRESS), dtype)


def stack_array(dtype: np.dtype, count: int) -> Callable[[], Pointer]:
    """`on_stack`, as a function for jitted code."""
    return traced(lambda: on_stack(dtype, count))
