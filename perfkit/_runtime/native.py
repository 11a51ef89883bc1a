"""Addresses, C calls and atomics for jitted code."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir

from perfkit._runtime import target
from perfkit._runtime.linker import named
from perfkit._runtime.tracing import on_stack, traced
from perfkit._runtime.vectors import (
    ADDRESS,
    BOOL,
    INT64,
    UINT32,
    Pointer,
    Vec,
    builder,
    call_function,
    llvm_type,
    pointer_at,
)

_WORD = llvm_type(INT64)


@traced
def address_of(pointer: Pointer) -> Vec:
    return pointer.address


def pointer_to(dtype: np.dtype) -> Callable[[int], Pointer]:
    """A function that reads an address as a pointer to `dtype`."""
    return traced(lambda address: pointer_at(address, dtype))


words_at = pointer_to(INT64)


def _as_words(arguments: tuple[Vec | Pointer, ...]) -> list[Any]:
    return [(x.address if isinstance(x, Pointer) else x.astype(INT64)).value for x in arguments]


@traced
def call_address(function: Vec, arguments: tuple[Vec | Pointer, ...]) -> Vec:
    """Call a C function pointer whose arguments, and result if it has one, are one word wide."""
    signature = ir.FunctionType(_WORD, [_WORD] * len(arguments))
    pointer = builder().inttoptr(function.value, signature.as_pointer())
    return Vec(builder().call(pointer, _as_words(arguments)), INT64)


def c_function(name: str, library: Any = ctypes.pythonapi) -> Callable[..., int]:
    """A C function of words, called with a tuple. Cached code finds it again by name."""
    symbol = named(name, library)

    @traced
    def call(arguments: tuple[Vec | Pointer, ...]) -> Vec:
        return Vec(call_function(symbol, _WORD, *_as_words(arguments)), INT64)

    return call


def shared_words(symbol: str, address: int) -> Callable[[], Pointer]:
    """Memory that cached code finds by name, wherever this process has put it."""
    binding.add_symbol(symbol, address)

    @traced
    def find() -> Pointer:
        module = builder().module
        variable = module.globals.get(symbol)
        if variable is None:
            variable = ir.GlobalVariable(module, ir.ArrayType(_WORD, 0), symbol)
        return Pointer(builder().bitcast(variable, ADDRESS), INT64)

    return find


@traced
def move(target: Pointer, source: Pointer, count: Vec) -> None:
    """Copy items that may overlap, by the C library."""
    size, is_volatile = count.astype(INT64) * target.dtype.itemsize, llvm_type(BOOL)(0)
    arguments = target.value, source.value, size.value, is_volatile
    call_function("llvm.memmove.p0.p0.i64", ir.VoidType(), *arguments)


def _word_pointer(word: Pointer) -> Any:
    return builder().bitcast(word.value, _WORD.as_pointer())


@traced
def atomic_load(word: Pointer) -> Vec:
    return Vec(builder().load_atomic(_word_pointer(word), "seq_cst", 8), INT64)


@traced
def atomic_store(word: Pointer, value: Vec) -> None:
    """Publish `value` after all earlier writes. Later reads may overtake it; see `fence`."""
    builder().store_atomic(value.value, _word_pointer(word), "release", 8)


@traced
def atomic_add(word: Pointer, amount: Vec) -> Vec:
    return Vec(builder().atomic_rmw("add", _word_pointer(word), amount.value, "seq_cst"), INT64)


@traced
def compare_and_swap(word: Pointer, expected: Vec, value: Vec) -> Vec:
    outcome = builder().cmpxchg(_word_pointer(word), expected.value, value.value, "seq_cst")
    return Vec(builder().extract_value(outcome, 1), BOOL)


@traced
def fence() -> None:
    builder().fence("seq_cst")


@traced
def finish_streaming() -> None:
    """Order streamed stores, which x86 exempts from its usual guarantees."""
    if target.IS_X86:
        call_function("llvm.x86.sse.sfence", ir.VoidType())


@traced
def float_mode() -> Vec:
    """This thread's rounding and flushing of subnormals, which libraries sometimes change."""
    if target.IS_X86:
        cell = on_stack(UINT32, 1)
        call_function("llvm.x86.sse.stmxcsr", ir.VoidType(), cell.value)
        return cell.load().astype(INT64) & ~0x3F  # less its flags
    return Vec(call_function("llvm.aarch64.get.fpcr", _WORD) if target.IS_ARM else _WORD(0), INT64)


@traced
def set_float_mode(mode: Vec) -> None:
    if target.IS_X86:
        cell = on_stack(UINT32, 1)
        cell.store(mode)
        call_function("llvm.x86.sse.ldmxcsr", ir.VoidType(), cell.value)
    elif target.IS_ARM:
        call_function("llvm.aarch64.set.fpcr", ir.VoidType(), mode.value)


@traced
def pause() -> None:
    """Tell the core that this is a spin loop."""
    if target.IS_X86:
        call_function("llvm.x86.sse2.pause", ir.VoidType())
    elif target.IS_ARM:
        call_function("llvm.aarch64.hint", ir.VoidType(), ir.IntType(32)(1))
