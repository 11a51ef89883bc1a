"""Cutting a reduction into tiles, and running them on the pool.

Long reductions are cut into splits, which are merged in order at the end. Every cut follows from
the shapes and strides, never from the thread count, so the bits do too. There are at most
`_MOST_TASKS` tiles' states at any time, however large the input is.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from perfkit._kernels import storage
from perfkit._kernels.chunks import chunk_count, rounded_up, share_of, smaller
from perfkit._kernels.loops import MAX_OPERANDS, new_table
from perfkit._kernels.plans import Step
from perfkit._kernels.reductions.blocks import TERMS_PER_STEP, Operand
from perfkit._kernels.reductions.statistics import STATISTICS
from perfkit._kernels.reductions.tiles import (
    ADD,
    FINISH,
    MERGE,
    MOST_LANES,
    START,
    WRITE,
    Kind,
    kernel_for,
)
from perfkit._kernels.walk import Layout, Walk, broadcast_strides, offset_at, plan, row_length
from perfkit._machine.cpu import caches
from perfkit._runtime import pool
from perfkit._runtime.jit import jit
from perfkit._runtime.native import address_of, call_address, words_at
from perfkit._runtime.target import CACHE_LINE
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import UINT8

ANY_LENGTH = 1 << 60  # of a contiguous array that is reduced whole
_STATE_BYTES = 64 << 10
_TASK_ELEMENTS, _MOST_TASKS = 8192, 64
_SHORT_RUN, _COMPILED_ROW = 12, 16  # a kernel is compiled for each length up to `_COMPILED_ROW`
_MOST_SPACING, _LONG_COLUMN = 4, 64
_new_states = stack_array(UINT8, _STATE_BYTES)

# The words of a program. Then come the steps of each operand, and the two walks.
(
    _KERNEL, _OPERANDS, _TERMS, _DDOF, _LAST_ACTION, _TILES, _TILES_IN_ROW, _WIDTH, _TILE_BYTES,
    _FEWEST_TERMS, _MOST_SPLITS, _KEPT, _REDUCED, _STEPS,
) = range(14)  # fmt: skip
_NO_ACTION = -1


@jit(inline=True)
def _tile_at(program: Any, addresses: Any, tile: int, table: Any) -> Any:
    """Fills in where its operands begin, and returns its width."""
    kept, row = program + program[_KEPT], tile // program[_TILES_IN_ROW] if tile else 0
    column = (tile - row * program[_TILES_IN_ROW]) * program[_WIDTH]
    for k in range(program[_OPERANDS]):
        table[k] = addresses[k] + offset_at(kept, k, row * row_length(kept) + column)
    return smaller(program[_WIDTH], row_length(kept) - column)


@jit
def _run_tasks(arguments: Any, chunk: int, thread: int) -> None:
    program, addresses, terms, splits, each, partials, actions, chunks = arguments
    reduced, steps, kernel = program + program[_REDUCED], program + _STEPS, program[_KERNEL]
    corner, table, states, run = new_table(), new_table(), address_of(_new_states()), reduced[1]
    start, stop = (
        share_of(program[_TILES] * splits, chunks, chunk)
        if chunks > 1
        else (0, program[_TILES] * splits)
    )
    for task in range(start, stop):
        split = task // program[_TILES] if splits > 1 else 0
        tile = task - split * program[_TILES]
        width = _tile_at(program, addresses, tile, corner)
        if splits > 1:
            states = partials + (task if actions[0] == START else tile) * program[_TILE_BYTES]
        for action in actions:
            if action == FINISH:
                call_address(
                    kernel, (FINISH, states, width, corner, steps, terms - program[_DDOF], 0)
                )
            position, end = split * each, smaller(split * each + each, terms)
            while position < end and _NO_ACTION < action < FINISH:
                count = smaller(end - position, run - (position % run if position else 0))
                for k in range(program[_OPERANDS]):
                    table[k] = corner[k] + offset_at(reduced, k, position)
                now = ADD if action == START and position > split * each else action
                call_address(kernel, (now, states, width, table, steps, count, position))
                position += count


@jit("int int int int int")
def _run(words: int, table: int, n: int, thread_mode: int, partials: int) -> int:
    program, addresses, corner = words_at(words), words_at(table), new_table()
    terms, last = n or program[_TERMS], program[_LAST_ACTION]
    if terms <= program[_DDOF]:
        return 1
    # Each doubling of the count asks for longer splits too, which stream better.
    splits, least, each = 1, program[_FEWEST_TERMS], terms
    while terms >= least and 2 * splits <= program[_MOST_SPLITS]:
        splits, least = 2 * splits, 3 * least
    if splits > 1:
        each = (terms - 1) // splits + 64 & -64
        splits = (terms - 1) // each + 1
    chunks, tiles = chunk_count(program[_TILES] * splits, 1, thread_mode), program[_TILES]
    actions = (START, last if splits == 1 else _NO_ACTION)
    while True:
        arguments = (program, addresses, terms, splits, each, partials, actions, chunks)
        pool.run(pool.job(_run_tasks, arguments), chunks, thread_mode)
        if splits == 1 or actions[0] == WRITE:
            return 0
        for tile in range(tiles):
            width = _tile_at(program, addresses, tile, corner)
            states, kernel = partials + tile * program[_TILE_BYTES], program[_KERNEL]
            for split in range(1, splits):
                others = states + split * tiles * program[_TILE_BYTES]
                call_address(kernel, (MERGE, states, width, others, 0, 0, 0))
            if last == FINISH:
                divisor = terms - program[_DDOF]
                call_address(kernel, (FINISH, states, width, corner, program + _STEPS, divisor, 0))
        if last == FINISH:
            return 0
        actions = (WRITE, _NO_ACTION)


def reduction_step(
    statistic: str,
    formula: Callable[..., Any],
    term: str,
    shape: tuple[int, ...],
    axes: Sequence[int],
    layouts: Sequence[Layout],
    ddof: int = 0,
) -> Step:
    """`layouts` are the output's, with all the axes, and then the inputs'.

    They broadcast to `shape`, which is not empty. `term` is the dtype that the formula gives.
    """
    assert len(layouts) <= MAX_OPERANDS
    traits, names = STATISTICS[statistic], [name for _, _, name in layouts]
    kept, reduced = _walks(shape, axes, layouts, traits.needs_order)
    outputs, terms = math.prod(kept.shape), math.prod(reduced.shape)
    steps = [(a[0], b[0]) for a, b in zip(reduced.strides[1:], kept.strides[1:], strict=True)]
    row = terms if 2 <= reduced.shape[0] == terms <= min(_COMPILED_ROW, kept.shape[0]) else 0
    across = {_operand(*pair, False, row).lanes for pair in zip(names[1:], steps[1:], strict=True)}
    turns_rows = "rows" in across and "strided" not in across and not traits.is_elementwise
    along = [_operand(*pair, True, 0) for pair in zip(names[1:], steps[1:], strict=True)]
    picks_columns = _has_few_columns(kept, reduced, along) and not traits.is_elementwise
    is_along = (picks_columns or _is_along(kept, reduced)) and not turns_rows
    row = 0 if is_along else row
    operands = [_operand(*pair, is_along, row) for pair in zip(names, steps, strict=True)]
    is_adjacent = steps[0][1] == storage.stored_as(names[0]).itemsize or kept.shape[0] == 1
    if not traits.is_elementwise or operands[0].lanes != "adjacent":
        is_adjacent = is_adjacent and not traits.is_elementwise
        operands[0] = Operand(names[0], "adjacent" if is_adjacent else "strided")
    row = row if any(operand.lanes == "rows" for operand in operands) else 0
    longest_row = caches().l2 // 64 if is_along else 4 * _SHORT_RUN
    is_rounded = names[0] in storage.HALVES  # the powers would be rounded twice
    if statistic == "softmax" and reduced.shape[0] == terms <= longest_row and not is_rounded:
        statistic = "softmax of rows"
    kind = Kind(statistic, formula, term, tuple(operands), is_along, row)
    chosen, lanes, state_bytes = kind.describe()
    kind = kind._replace(is_short=is_along and reduced.shape[0] <= TERMS_PER_STEP * lanes)
    most = _STATE_BYTES // max(state_bytes, 16)
    width = _tile_width(kind, kept.shape[0], terms, lanes, most)
    tiles_in_row = -(-kept.shape[0] // width)
    tiles = outputs // kept.shape[0] * tiles_in_row
    tile_bytes = rounded_up(rounded_up(width, MOST_LANES) * state_bytes, 2 * CACHE_LINE)
    fewest_terms = max(_TASK_ELEMENTS // width, 1024 if is_along else 64)
    can_split = terms >= fewest_terms and not chosen.takes_whole_rows
    most_splits = max(1, _MOST_TASKS // tiles) if can_split else 1
    last = WRITE if chosen.is_elementwise else FINISH
    walks = [Walk(walk.shape, walk.strides[1:]).words() for walk in (kept, reduced)]
    first_walk = _STEPS + 2 * len(steps)
    program = [
        *(kernel_for(kind).address, len(layouts), terms, ddof),
        _NO_ACTION if chosen.takes_whole_rows else last,
        *(tiles, tiles_in_row, width, tile_bytes, fewest_terms, most_splits),
        *(first_walk, first_walk + len(walks[0])),
        *(step for pair in steps for step in pair),
        *walks[0],
        *walks[1],
    ]
    scratch_bytes = most_splits * tiles * tile_bytes if most_splits > 1 else 0
    return Step(_run, program, range(len(layouts)), scratch_bytes)


def _walks(
    shape: tuple[int, ...], axes: Sequence[int], layouts: Sequence[Layout], in_order: bool
) -> tuple[Walk, Walk]:
    """Of the kept and the reduced axes. Their first operand has the strides that order them."""
    strides = [broadcast_strides(own, steps, len(shape)) for own, steps, _ in layouts]
    by_size = sorted(range(1, len(layouts)), key=lambda k: -math.prod(layouts[k][0]))
    leading = [
        next(filter(None, steps), 0) for steps in zip(*(strides[k] for k in by_size), strict=True)
    ]

    def walk(chosen: Sequence[int], order: Sequence[int]) -> Walk:
        steps = [[each[axis] for axis in chosen] for each in (order, *strides)]
        return plan([shape[axis] for axis in chosen], steps)

    kept = walk([axis for axis in range(len(shape)) if axis not in axes], leading)
    if in_order:
        counted = walk(axes, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
        reduced = Walk(counted.shape, (counted.strides[1 + by_size[0]], *counted.strides[1:]))
    else:
        reduced = walk(axes, leading)
        if reduced.shape[0] < _SHORT_RUN:
            reduced = _longest_first(reduced)
    if kept.shape[0] * math.prod(reduced.shape) < 256:  # or each tile would be tiny
        kept = _longest_first(kept)
    return kept, reduced


def _longest_first(walk: Walk) -> Walk:
    longest = walk.shape.index(max(walk.shape))

    def moved(items: tuple[int, ...]) -> tuple[int, ...]:
        return items[longest], *items[:longest], *items[longest + 1 :]

    return Walk(moved(walk.shape), tuple(map(moved, walk.strides)))


def _is_along(kept: Walk, reduced: Walk) -> bool:
    term_step, output_step = (abs(walk.strides[0][0]) or math.inf for walk in (reduced, kept))
    if kept.shape[0] == 1:
        return True
    if output_step < term_step:  # an input that is gathered either way may as well fill the lanes
        is_gathered = any(abs(steps[0]) > CACHE_LINE for steps in kept.strides[2:])
        return is_gathered and kept.shape[0] < _SHORT_RUN <= reduced.shape[0]
    return reduced.shape[0] >= _SHORT_RUN or kept.shape[0] < reduced.shape[0]


def _has_few_columns(kept: Walk, reduced: Walk, inputs: Sequence[Operand]) -> bool:
    """Such rows would leave most lanes empty, so each column is better picked out by itself."""
    is_small = all(storage.stored_as(x.stored).itemsize < 4 for x in inputs)
    are_near = all(x.spacing or x.lanes != "strided" for x in inputs)
    most = 4 if is_small else 3  # four wider items fill enough of a vector
    return are_near and kept.shape[0] <= most and reduced.shape[0] >= _LONG_COLUMN


def _operand(name: str, steps: tuple[int, int], is_along: bool, row: int) -> Operand:
    dtype = storage.stored_as(name)
    if row and steps == (dtype.itemsize, row * dtype.itemsize) and dtype.kind != "c":
        return Operand(name, "rows")
    step, size = steps[0 if is_along else 1], dtype.itemsize
    is_near = step in range(2 * size, (_MOST_SPACING + 1) * size, size) and dtype.kind != "c"
    lanes = {0: "same", size: "adjacent"}.get(step, "strided")
    return Operand(name, lanes, step // size if is_near else 0)


def _tile_width(kind: Kind, outputs: int, terms: int, lanes: int, most: int) -> int:
    most = most // MOST_LANES * MOST_LANES
    if kind.is_along or kind.row or terms < _SHORT_RUN:
        width = min(outputs, most, rounded_up(max(1, _TASK_ELEMENTS // terms), lanes))
        count = -(-outputs // width)
        # A few tiles are made equal, and so many that threads can share them evenly.
        return -(-outputs // rounded_up(count, 4)) if kind.is_along and 1 < count < 16 else width
    # Wide tiles make long streams, but where the terms cannot be split threads need tiles.
    count = -(-outputs // most)
    if terms < 512 <= outputs:
        count += count % 2
    return min(outputs, rounded_up(-(-outputs // count), MOST_LANES))
