"""The inner loop of every elementwise operation: outputs[i] = formula(inputs[i]).

A loop is called as `loop(n, table, rows, steps, stream)`. The table holds the address of each
operand's n adjacent elements, outputs first; a uniform input has just one element. `steps` holds
the bytes from each operand's row to its next, and for a single row may be any table.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from perfkit._kernels import storage
from perfkit._kernels.chunks import smaller
from perfkit._machine.cpu import caches
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import finish_streaming, words_at
from perfkit._runtime.target import CACHE_LINE, VECTOR_BYTES, lanes_of
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import INT64, Pointer, Vec, either, first_lanes, pointer_at

MAX_OPERANDS = 32
STREAM_BYTES = caches().l3  # past this an output cannot stay cached, so it is not read first
_REGISTERS_PER_STEP = 4
_WORTH_ALIGNING = 2048

new_table = stack_array(INT64, MAX_OPERANDS)


class Input(NamedTuple):
    stored: str
    computed: str
    uniform: bool


@cache
def loop_for(
    formula: Callable[..., Any], outputs: tuple[str, ...], inputs: tuple[Input, ...]
) -> Entry:
    names = (*outputs, *(operand.computed for operand in inputs))
    lanes = min(lanes_of(storage.computed_as(name)) for name in names)
    wide = lanes * _REGISTERS_PER_STEP
    itemsize = storage.stored_as(outputs[0]).itemsize
    line, register = (min(size, wide * itemsize) for size in (CACHE_LINE, VECTOR_BYTES))
    can_stream = len(outputs) == 1 and outputs[0] != "bool"

    def read(source: Pointer, operand: Input, width: int, mask: Vec | None) -> Vec:
        value = storage.load(source, operand.stored, width, mask)
        return value.astype(storage.computed_as(operand.computed))

    @traced
    def open_operands(table: Pointer, steps: Pointer, row: Vec) -> tuple[Any, ...]:
        stored = (*outputs, *(operand.stored for operand in inputs))
        pointers = [
            pointer_at(table[k] + row * steps[k], storage.stored_as(name))
            for k, name in enumerate(stored)
        ]
        sources = [
            read(source, operand, 1, None) if operand.uniform else source
            for source, operand in zip(pointers[len(outputs) :], inputs, strict=True)
        ]
        return *pointers[: len(outputs)], *sources

    def results(operands: Any, i: Vec, width: int, mask: Vec | None = None) -> Any:
        values = formula(*(
            source.splat(width) if operand.uniform else read(source + i, operand, width, mask)
            for source, operand in zip(operands[len(outputs) :], inputs, strict=True)
        ))  # fmt: skip
        values = values if isinstance(values, tuple) else (values,)
        return [
            (operands[k] + i, storage.narrow(value, name))
            for k, (value, name) in enumerate(zip(values, outputs, strict=True))
        ]

    @traced
    def whole_step(operands: Any, i: Vec) -> None:
        for destination, value in results(operands, i, wide):
            destination.store(value)

    @traced
    def streamed_step(operands: Any, i: Vec) -> None:
        if can_stream:
            ((destination, value),) = results(operands, i, wide)
            destination.stream(value)

    @traced
    def partial_step(operands: Any, i: Vec, count: Vec) -> None:
        mask = first_lanes(count, lanes)
        stores = results(operands, i, lanes, mask)
        with either(count >= lanes) as (whole, part):
            with whole:
                for destination, value in stores:
                    destination.store(value)
            with part:
                for destination, value in stores:
                    destination.store_first(value, count)

    @jit("int int int int int")
    def loop(n: int, table_address: int, rows: int, steps_address: int, stream: int) -> None:
        table, steps = words_at(table_address), words_at(steps_address)
        for row in range(rows):
            operands = open_operands(table, steps, row)
            # Stores that straddle cache lines are slow, so a head brings the output to a boundary.
            gap = -(table[0] + row * steps[0]) & (line if stream else register) - 1
            aligns = n >= _WORTH_ALIGNING and gap % itemsize == 0
            i, edge = 0, gap // itemsize if aligns else 0
            while True:
                while i < edge:
                    partial_step(operands, i, edge - i)
                    i = smaller(i + lanes, edge)
                if i == n:
                    break
                if can_stream and stream and aligns:
                    while i + wide <= n:
                        streamed_step(operands, i)
                        i += wide
                while i + wide <= n:
                    whole_step(operands, i)
                    i += wide
                edge = n
        if can_stream and stream:
            finish_streaming()

    return loop
