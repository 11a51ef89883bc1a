"""A block is some terms of as many outputs as a vector has lanes. It folds them in two ways.

`Along` runs vectors over the terms, one output at a time, and `Across` runs them over the outputs.
Either gives totals with a lane for each output.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels import storage
from perfkit._kernels.reductions.folds import Fold, Parts, extreme
from perfkit._kernels.tiles import load_column, load_spaced
from perfkit._runtime.tracing import on_stack
from perfkit._runtime.vectors import (
    INT32,
    INT64,
    Vec,
    constant,
    first_lanes,
    lowest_bit,
    pointer_at,
    shuffle,
    when,
    where,
    while_below,
)

TERMS_PER_STEP = 8  # vectors that are joined pairwise
_STREAMS = 4  # the prefetchers fetch four distant streams from memory a third faster than one
_LONG_RUN = 8192


class Operand(NamedTuple):
    """How the lanes of a vector lie in an array.

    They are "adjacent", all the "same" element, "strided", or in "rows": short contiguous rows
    with one lane in each. A stride of a few items is compiled in, as `spacing`.
    """

    stored: str
    lanes: str
    spacing: int = 0


class Cursor(NamedTuple):
    """An operand's address, and the bytes from one of its terms or outputs to the next."""

    operand: Operand
    address: Vec
    term_step: Vec
    output_step: Vec

    def moved(self, terms: Any = 0, outputs: Any = 0) -> "Cursor":
        step = self.term_step * terms + self.output_step * outputs
        return self._replace(address=self.address + step)


def _lane_addresses(address: Vec, step: Vec, lanes: int, valid: Vec | None) -> list[Vec]:
    """Lanes past the end repeat the first."""
    offsets = [step * lane for lane in range(lanes)]
    if valid is not None:
        offsets = [where(valid > lane, offset, 0) for lane, offset in enumerate(offsets)]
    return [address + offset for offset in offsets]


def read(operand: Operand, address: Vec, step: Vec, lanes: int, valid: Vec | None) -> Any:
    source = pointer_at(address, storage.stored_as(operand.stored))
    if operand.lanes == "same":
        return storage.load(source, operand.stored).splat(lanes)
    if operand.lanes == "adjacent":
        return storage.load(source, operand.stored, lanes, valid)
    if operand.spacing and valid is None:
        return storage.widen(load_spaced(source, operand.spacing, lanes), operand.stored)
    return storage.gather(_lane_addresses(address, step, lanes, valid), operand.stored)


def write(operand: Operand, address: Vec, step: Vec, value: Vec, valid: Vec | None) -> None:
    stored = storage.narrow(value, operand.stored)
    if operand.lanes != "adjacent":
        places = _lane_addresses(address, step, value.lanes, valid)
        for lane in reversed(range(value.lanes)):  # so that the first lane is written last
            pointer_at(places[lane], stored.dtype).store(stored[lane])
    elif valid is None:
        pointer_at(address, stored.dtype).store(stored)
    else:
        pointer_at(address, stored.dtype).store_first(stored, valid)


class Place(NamedTuple):
    """A vector of terms. Only `valid` lanes exist, which if it is given are fewer than all."""

    block: "Block"
    cursors: Sequence[Cursor]  # at the block's first term, for the output in the first lane
    term: Any
    lanes: int
    valid: Vec | None = None

    def _read(self, cursor: Cursor) -> Any:
        operand = cursor.operand
        if operand.lanes == "rows" and self.valid is None:
            source = pointer_at(cursor.address, storage.stored_as(operand.stored))
            column = load_column(source, (self.lanes, self.block.row), self.term)
            return storage.widen(column, operand.stored)
        address, step = cursor.moved(self.term).address, self.block.lane_step(cursor)
        return read(operand, address, step, self.lanes, self.valid)

    def value(self) -> Vec:
        return self.block.formula(*map(self._read, self.cursors[1:]))

    def holds(self, value: Vec) -> Vec:
        """Whether each term is that value, or NaN."""
        term = self.value()
        return term.equals(value) | term.differs(term)

    def position(self, dtype: np.dtype) -> Vec:
        """Of each lane's term within the block."""
        first: Vec = (constant(0, INT64) + self.term).astype(INT32).splat(self.lanes)
        if isinstance(self.block, Along):
            first += constant(range(self.lanes), INT32)
        return first.astype(dtype)

    def result(self) -> Vec:
        result: Vec = self._read(self.cursors[0])
        return result

    def put(self, value: Vec) -> Parts:
        out = self.cursors[0].moved(self.term)
        write(out.operand, out.address, self.block.lane_step(out), value, self.valid)
        return ()


@dataclass
class Block:
    formula: Callable[..., Vec]
    cursors: Sequence[Cursor]  # the output's, then the inputs'
    lanes: int
    outputs: Vec | None  # None: one for every lane
    count: Vec  # of terms
    first: Vec  # the position of the first
    row: int = 0  # the count, where it is compiled in

    def lane_step(self, cursor: Cursor) -> Vec:
        raise NotImplementedError

    def fold(self, how: Fold, term: Callable[..., Parts], *known: Vec) -> Parts:
        """The total of `term(place, *known)`, where `known` has a lane for each output."""
        raise NotImplementedError

    def first_place(self, value: Vec, is_needed: Vec) -> Vec:
        """Of `value` or a NaN among each output's terms. Other lanes than those needed are junk."""
        counted_in = value.dtype if value.dtype.kind == "f" else INT32  # exact within a block

        def candidate(place: Place, value: Vec) -> Parts:
            return (where(place.holds(value), place.position(counted_in), 2**30),)

        (index,) = self.fold(extreme(counted_in, False, keeps_nan=False), candidate, value)
        return where(index < 2**30, index, 0).astype(INT32)  # a lane may have no output


class Across(Block):
    def lane_step(self, cursor: Cursor) -> Vec:
        return cursor.output_step

    def fold(self, how: Fold, term: Callable[..., Parts], *known: Vec) -> Parts:
        def term_at(i: Any) -> Parts:
            return term(Place(self, self.cursors, i, self.lanes, self.outputs), *known)

        def add_one(i: Vec, *joined: Vec) -> list[Vec]:
            return [i + 1, *how.join(joined, term_at(i))]

        def add_step(i: Vec, *total: Vec) -> list[Vec]:
            joined = how.of([term_at(i + k) for k in range(TERMS_PER_STEP)])
            return [i + TERMS_PER_STEP, *how.merge(total, how.widen(joined))]

        if self.row:
            return how.widen(how.of([term_at(i) for i in range(self.row)]))
        whole = self.count & -TERMS_PER_STEP
        _, *rest = while_below(self.count, [whole, *how.neutral(self.lanes)], add_one)
        return while_below(whole, [constant(0, INT64), *how.widen(rest)], add_step)[1:]


class Along(Block):
    is_short = False

    def lane_step(self, cursor: Cursor) -> Vec:
        return cursor.term_step

    def fold(self, how: Fold, term: Callable[..., Parts], *known: Vec) -> Parts:
        if self.is_short:
            return how.widen(self._fold(how._replace(merge=how.join, widen=list), term, known))
        return self._fold(how, term, known)

    def first_place(self, value: Vec, is_needed: Vec) -> Vec:
        """A long run is searched only as far as that place."""
        if self.is_short:
            return super().first_place(value, is_needed)
        assert self.outputs is not None
        lanes, wide, zero = self.lanes, 4 * self.lanes, constant(0, INT64)
        values, places = on_stack(value.dtype, lanes), on_stack(INT32, lanes)
        values.store(value)
        places.store(where(is_needed, self.count.astype(INT32), 0))

        def search(j: Vec) -> list[Vec]:
            cursors = [cursor.moved(outputs=j) for cursor in self.cursors]
            wanted, count = values[j], places[j].astype(INT64)

            def wide_step(i: Vec, _: Vec) -> list[Vec]:
                is_here = Place(self, cursors, i, wide).holds(wanted).any()
                return [where(is_here, count, i + wide), where(is_here, i, i + wide)]

            def step(i: Vec, _: Vec) -> list[Vec]:
                valid = where(count - i < lanes, count - i, lanes)
                bits = Place(self, cursors, i, lanes, valid).holds(wanted).as_bits()
                return [where(bits.equals(0), i + lanes, count), i + lowest_bit(bits | 1 << lanes)]

            _, start = while_below(count & -wide, [zero, zero], wide_step)
            _, place = while_below(count, [start, zero], step)
            places[j] = where(place < count, place, 0)  # unless the array changed meanwhile
            return [j + 1]

        while_below(self.outputs, [zero], search)
        return places.load(lanes)

    def _fold(self, how: Fold, term: Callable[..., Parts], known: Parts) -> Parts:
        assert self.outputs is not None
        lanes, nothing = self.lanes, how.widen(how.neutral(self.lanes))
        totals = [on_stack(part.dtype, lanes * lanes) for part in nothing]
        given = [on_stack(each.dtype, lanes) for each in known]
        for place, each in zip(given, known, strict=True):
            place.store(each)

        def keep(j: Vec, total: Parts) -> list[Vec]:
            for place, part in zip(totals, total, strict=True):
                (place + j * lanes).store(part)
            return [j + 1]

        def add_output(j: Vec) -> list[Vec]:
            cursors = [cursor.moved(outputs=j) for cursor in self.cursors]
            return keep(j, self._fold_run(how, term, cursors, [place[j] for place in given]))

        while_below(self.outputs, [constant(0, INT64)], add_output)
        while_below(constant(lanes, INT64), [self.outputs], lambda j: keep(j, nothing))
        return _fold_lanes(
            how, [[(place + j * lanes).load(lanes) for place in totals] for j in range(lanes)]
        )

    def _fold_run(
        self, how: Fold, term: Callable[..., Parts], cursors: Sequence[Cursor], known: Parts
    ) -> Parts:
        lanes, zero = self.lanes, constant(0, INT64)
        streams = _STREAMS if len(cursors) == 2 else _STREAMS // 2  # for each input
        wide, step = lanes * TERMS_PER_STEP // streams, lanes * TERMS_PER_STEP
        whole, vectors = zero if self.is_short else self.count & -step, self.count & -lanes
        is_long = self.count >= _LONG_RUN
        gap = where(is_long, whole >> streams.bit_length() - 1, wide)
        advance = where(is_long, constant(wide, INT64), step)

        def term_at(i: Vec, width: int, valid: Vec | None = None) -> Parts:
            return term(Place(self, cursors, i, width, valid), *(x.splat(width) for x in known))

        def add_step(i: Vec, *total: Vec) -> list[Vec]:
            read = [term_at(i + gap * stream, wide) for stream in range(streams)]
            terms = [[x.part(k, lanes) for x in s] for s in read for k in range(0, wide, lanes)]
            return [i + advance, *how.merge(total, how.widen(how.of(terms)))]

        def add_one(i: Vec, *joined: Vec) -> list[Vec]:
            return [i + lanes, *how.join(joined, term_at(i, lanes))]

        def last_terms() -> Parts:
            valid = self.count - vectors
            pairs = zip(term_at(vectors, lanes, valid), how.neutral(lanes), strict=True)
            return [where(first_lanes(valid, lanes), x, neutral) for x, neutral in pairs]

        def rest() -> Parts:
            _, *joined = while_below(vectors, [whole, *how.neutral(lanes)], add_one)
            return when(vectors < self.count, lambda: how.join(joined, last_terms()), joined)

        if self.is_short:
            return rest()
        # The rest comes last, since reading the end of a run first throws the prefetchers off.
        start = [zero, *how.widen(how.neutral(lanes))]
        _, *total = while_below(where(is_long, gap, whole), start, add_step)
        return how.merge(total, how.widen(rest()))


class AlongShort(Along):
    """For runs of at most one step, whose lanes are joined before they are widened."""

    is_short = True


def _fold_lanes(how: Fold, totals: Sequence[Parts]) -> Parts:
    """Lane j of the result merges all the lanes of `totals[j]`."""
    lanes = len(totals)
    while (half := len(totals) // 2) > 0:
        own = [lanes + lane if lane & half else lane for lane in range(lanes)]
        other = [lanes + lane - half if lane & half else lane + half for lane in range(lanes)]
        totals = [
            how.merge(
                *(
                    [shuffle(x, y, picks) for x, y in zip(a, b, strict=True)]
                    for picks in (own, other)
                )
            )
            for a, b in zip(totals[:half], totals[half:], strict=True)
        ]
    return totals[0]
