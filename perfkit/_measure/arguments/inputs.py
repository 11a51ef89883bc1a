"""The arguments of one visit: which a kernel uses up, and which it only writes to."""

import inspect
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from perfkit._measure.arguments.contents import items_in
from perfkit._measure.arguments.copies import (
    Array,
    as_array,
    bits,
    changed_arrays,
    copy_of,
    footprint,
)
from perfkit._measure.checks.equality import difference

# For each changed argument, its changed (saved, live) arrays; None if more than those changed.
Changes = dict[int, list[tuple[Array, Array]] | None]

# The copies for one batch should stay in cache, as a hot loop's inputs do.
_BATCH_BYTES = 256 << 10
_MOST_COPIES = 32
_BY_CHANCE = 16  # so few elements may seem not to matter, as in `x /= x.sum()` of one


class Inputs:
    """One result of `setup`. Between checks its arguments hold what `setup` gave."""

    def __init__(self, made: object) -> None:
        self.arguments: list[Any] = list(made) if isinstance(made, tuple) else [made]
        self.saved: dict[int, Any] = {}
        self.uncopied: list[Any] = []  # the arguments that could not be saved
        self.overwritten: set[int] = set()  # the outputs that a kernel was seen to write wholly
        self._spoilt: set[int] = set()

    def save(self) -> None:
        """Copy the arguments, if that is not done yet."""
        memo: dict[int, Any] = {}  # one for all, so that an optimiser keeps to its own model
        for place, argument in enumerate(self.arguments):
            if place not in self.saved:
                try:
                    self.saved[place] = copy_of(argument, memo)
                except Exception:  # a generator, a lock, an open file, or no memory left
                    self.saved[place] = argument
                    self.uncopied.append(argument)
                    memo.clear()  # it may hold a half-made copy

    def spoil(self, outputs: Iterable[int]) -> None:
        """An `out` from `np.empty` may hold an earlier call's answer. Zeros may be meant."""
        for place in {*outputs} & self.saved.keys() - self._spoilt:
            live, saved = as_array(self.arguments[place]), as_array(self.saved[place])
            if live is not None and saved is not None and (bits(live) != bits(live).flat[:1]).any():
                saved[...] = live[...] = _decoy(live)
            self._spoilt.add(place)

    def changes(self) -> Changes:
        found = {p: changed_arrays(saved, self.arguments[p]) for p, saved in self.saved.items()}
        return {place: arrays for place, arrays in found.items() if arrays != []}

    def restore(self, changes: Changes) -> None:
        memo: dict[int, Any] = {}
        for place, arrays in changes.items():
            if arrays is not None and all(live.flags.writeable for _, live in arrays):
                for saved, live in arrays:
                    np.copyto(live, saved)
            else:
                self.arguments[place] = copy_of(self.saved[place], memo)

    def fresh(self, places: Iterable[int]) -> list[Any]:
        """The arguments, with new copies at `places`."""
        memo: dict[int, Any] = {}
        return [copy_of(x, memo) if p in places else x for p, x in enumerate(self.arguments)]

    def copies_per_batch(self, places: Iterable[int]) -> int:
        size = sum(footprint(x) for place, x in enumerate(self.arguments) if place in places)
        return max(1, min(_MOST_COPIES, _BATCH_BYTES // max(size, 1)))

    def is_output(
        self, place: int, changes: Changes, returned: object, call: Callable[[], object]
    ) -> bool:
        """Whether the old contents of a changed argument do not matter.

        They do not if the kernel writes and returns the same when they are replaced. This expects
        the arguments as `call` left them, and leaves them so.
        """
        arrays = changes[place]
        if arrays is None or not all(_may_be_output(*pair) for pair in arrays):
            return False
        every = [pair for pairs in changes.values() for pair in pairs or ()]
        written = {id(live): live.copy() for _, live in every}
        self.restore(changes)
        decoys = [_decoy(saved) for saved, _ in arrays]
        for (_, live), decoy in zip(arrays, decoys, strict=True):
            np.copyto(live, decoy)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                again = call()
            same = all(
                _same_where_written(saved, written[id(live)], decoy, live)
                for (saved, live), decoy in zip(arrays, decoys, strict=True)
            )
            is_whole = all(np.array_equal(bits(x), bits(written[id(x)])) for _, x in arrays)
            if same and is_whole and elements(arrays) > _BY_CHANCE:
                self.overwritten.add(place)
        except Exception:
            return False  # it read the decoy and refused it
        finally:
            for _, live in every:
                np.copyto(live, written[id(live)])
        return same and not ((found := difference(returned, again)) and found.is_sure)


def streams_in(arguments: object) -> list[Any]:
    """Those that reading uses up. A log file is not read, and a cursor can run another query."""

    def is_stream(value: object) -> bool:
        if isinstance(value, io.IOBase):
            return not value.closed and value.readable() and value.seekable()
        return isinstance(value, Iterator) and not hasattr(value, "execute")

    return list(filter(is_stream, items_in(arguments)))


def refuse_spent(old: object, new: object) -> None:
    """Running `setup` again does not help if it hands out what has been read already."""
    known = set(map(id, streams_in(old)))
    for stream in (each for each in streams_in(new) if id(each) in known):
        is_spent = not inspect.isgenerator(stream) or stream.gi_frame is None
        if isinstance(stream, io.IOBase):
            with suppress(OSError):  # a text file does not tell while it is being iterated
                is_spent = stream.tell() > 0
        if is_spent:
            raise TypeError(
                f"setup returns the same {type(stream).__name__} every time, and calls use it up; "
                "make it anew inside setup, or pass fresh=False if they do not"
            )


def elements(arrays: Sequence[tuple[Array, Array]] | None) -> int:
    return sum(live.size for _, live in arrays or ())


def _may_be_output(saved: Array, live: Array) -> bool:
    if live.dtype.kind not in "biufc" or not live.flags.writeable:
        return False
    # Equal checksums mean a rearrangement, such as a sort, which need not be shown a decoy.
    return live.itemsize > 8 or live.dtype == bool or _checksums(saved) != _checksums(live)


def _checksums(array: Array) -> tuple[int, int]:
    """The plain sum alone would miss an output that moved by a few last bits either way."""
    values = bits(array)
    return int(values.sum()), int((values * values).sum())


def _decoy(saved: Array) -> Array:
    """Other contents. Integers stay within their old range, since they may be indices."""
    decoy: Array
    if saved.dtype.kind in "fc":
        values = np.tile(np.array([-7.31, 0.269, 13.7], saved.dtype), saved.size // 3 + 1)
        decoy = values[: saved.size].reshape(saved.shape)
    elif (least := saved.min()) == (most := saved.max()):
        decoy = np.full_like(saved, least == 0)
    else:
        decoy = np.where(saved == most, least, most)
    return decoy


def _same_where_written(before: Array, after: Array, decoy: Array, after_decoy: Array) -> bool:
    """A kernel may fill only a part of its output, such as one triangle."""
    before, after, decoy, after_decoy = map(bits, (before, after, decoy, after_decoy))
    return bool(np.all((after == after_decoy) | ((after == before) & (after_decoy == decoy))))
