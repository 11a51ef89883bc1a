"""The properties that hold for every case of every operation."""

import pickle
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp

import perfkit as pk
from tests.ops.properties.drawing import Operand
from tests.ops.properties.fence import SIDES, call_fenced, fence

THREAD_COUNTS = (1, 2, 3, 5)
OWN = (None, "serial", "parallel")
# Around an input lies NaN, which spreads if it is used. Around an output lies a tiny number,
# which changes even if a kernel only adds to it.
_INPUT_GUARD, _OUTPUT_GUARD, _MARGIN = 0xFF, 0x21, 256


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    operands: dict[str, Operand]  # one named "out" is passed as `out=`, or left out
    arguments: Callable[..., tuple[tuple, dict]]  # for the function, from the operands by name
    verify: Callable[..., None]  # takes the results, and `own=` for perfkit's own kernels
    results: Callable[..., list] = lambda returned, arguments: [returned]
    written: tuple[str, ...] = ("out",)
    may_overlap: tuple[str, ...] | None = None  # inputs that may share memory with those; all
    ordered_by_layout: bool = False  # whether another layout of `out` may change the rounding
    refusal: type[Exception] | None = None
    note: str = ""

    def __repr__(self):
        return f"{self.function.__name__} {self.note} {self.operands}"


def assert_within(actual, exact, bound, dtype):
    """`bound` is on the error before the result is rounded to `dtype`."""
    assert (actual.shape, actual.dtype) == (np.shape(exact), dtype)
    with np.errstate(all="ignore"):
        low, high = (np.asarray(exact + sign * bound) for sign in (-1, 1))
        if actual.itemsize == 2:  # half precision is rounded from float32
            low, high = low.astype(np.float32), high.astype(np.float32)
        low, high = (x.astype(dtype).astype(float) for x in (low, high))
        found = actual.astype(float)
        right = (low <= found) & (found <= high) | (found == exact)
        right |= np.isnan(found) & np.isnan(exact)
    _assert_all(right, actual, exact)


def assert_equal(actual, expected, *, signed_zeros=True):
    """Any NaN counts as equal to any other."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    with np.errstate(all="ignore"):
        right = _same_bits(actual, expected) if signed_zeros else actual == expected
        _assert_all(right | (actual != actual) & (expected != expected), actual, expected)


def assert_same_bits(results, expected):
    for actual, wanted in zip(results, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if actual.tobytes() != wanted.tobytes():
            _assert_all(_same_bits(actual, wanted), actual, wanted)


def _same_bits(a, b):
    return a.view(f"V{a.itemsize}") == b.view(f"V{b.itemsize}")


def _assert_all(right, actual, expected):
    if not np.all(right):
        at = tuple(np.argwhere(~np.asarray(right))[0].tolist())
        found, wanted = actual[at], np.asarray(expected)[at]
        count = np.size(right) - np.count_nonzero(right)
        raise AssertionError(f"{count} elements are wrong; at {at}, {found!r} is not {wanted!r}")


class Memory:
    """A case's operands, each in a buffer of its own unless `shared` says otherwise.

    `shared` is a written operand, an input, and the bytes from the input's start to the other's.
    With a `side`, each buffer has a fence there instead of guard values on both.
    """

    def __init__(self, case, rng, shared=None, side=None):
        self.arrays, self._buffers, self._case = {}, {}, case
        groups = [{name: 0} for name in case.operands if not shared or name not in shared[:2]]
        if shared:
            written, read, distance = shared
            groups.append({written: max(distance, 0), read: max(-distance, 0)})
        for starts in groups:
            self._place(starts, rng, side)
        if shared and distance == 0 and _is_alike(*map(case.operands.get, shared[:2])):
            self.arrays[read] = self.arrays[written] if rng.integers(2) else self.arrays[read]
        self._before = {names: buffer.copy() for names, buffer in self._buffers.items()}
        self._old = {name: x.copy() for name, x in self.arrays.items() if name in case.written}

    def _place(self, starts, rng, side):
        operands = {name: self._case.operands[name] for name in starts}
        size = max(start + operands[name].span for name, start in starts.items())
        skew = max(operand.skew for operand in operands.values())
        margin = _MARGIN + 8 * int(rng.integers(8)) + skew if side is None else 0
        is_written = any(name in self._case.written for name in starts)
        with nullcontext() if side is None else fence(side):
            buffer = np.empty(size + 2 * margin, np.uint8)
        buffer.fill(_OUTPUT_GUARD if is_written else _INPUT_GUARD)
        self._buffers[" and ".join(starts)] = buffer
        for name, operand in operands.items():
            view = self.arrays[name] = operand.view_of(buffer, margin + starts[name])
            view[...] = operand.values
            view.flags.writeable = is_written or bool(rng.integers(2))

    def assert_untouched(self, *, but_for_outputs):
        for name, old in self._old.items() if but_for_outputs else ():
            self.arrays[name][...] = old
        for names, buffer in self._buffers.items():
            changed = buffer != self._before[names]
            assert not changed.any(), f"byte {changed.argmax()} in or around {names} was written"


def _is_alike(a, b):
    return (a.values.shape, a.values.dtype, a.strides) == (
        b.values.shape,
        b.values.dtype,
        b.strides,
    )


class Checker:
    def __init__(self, rng, fenced):
        self._rng, self._fenced, self._sides = rng, fenced, cycle(SIDES if fenced else [None])
        self._last_call = None
        self.reached = set()  # (rule, threads) of the calls on perfkit's parallel kernels

    def check(self, case):
        try:
            self._check(case)
        except BaseException as error:
            impl, threads, shared, last = self._last_call
            error.add_note(f"The last call had {impl=}, {threads} threads, {shared=}: {last}")
            raise

    def _check(self, case):
        expected = self._run(case, "serial", 1)
        if not case.refusal:
            case.verify(*expected, own=True)
        # A second call finds a stored plan, and the fence on its other side.
        assert_same_bits(self._run(case, "serial"), expected)
        for threads in THREAD_COUNTS:
            for _again in range(2 if threads == THREAD_COUNTS[-1] else 1):
                assert_same_bits(self._run(case, "parallel", threads), expected)
        impl = self._pick(*OWN)
        inputs = {name: x for name, x in case.operands.items() if name != "out"}
        for _again in range(2 if "out" in case.operands else 0):
            self._compare(case, self._run(replace(case, operands=inputs), impl), expected)
        for _again in range(2):
            self._check_overlap(case, impl, expected)
        if not self._fenced:  # other libraries' reads are their own affair
            library = self._pick(*self._libraries(case))
            self._check_library(case, library, None)
            self._check_library(*self._overlapping(case, library))

    def _pick(self, *options):
        return options[self._rng.integers(len(options))]

    def _compare(self, case, results, expected):
        if not case.ordered_by_layout or case.refusal:
            assert_same_bits(results, expected)
        elif any(x.tobytes() != y.tobytes() for x, y in zip(results, expected, strict=True)):
            case.verify(*results, own=True)

    def _check_overlap(self, case, impl, expected):
        changed, impl, shared = self._overlapping(case, impl)
        if shared:
            threads = self._pick(*THREAD_COUNTS)
            # The plan that this call stores must not be trusted by the next.
            apart = self._run(changed, impl, threads)
            together = self._run(changed, impl, threads, shared)
            if "out" in case.operands:
                self._compare(case, apart, expected)
            self._compare(case, together, apart)

    def _overlapping(self, case, impl):
        """The case with the values that two operands have when they share memory, and how."""
        names = [name for name in case.operands if name not in case.written]
        names = names if case.may_overlap is None else case.may_overlap
        outputs = [name for name in case.written if name in case.operands]
        if not names or not outputs:
            return case, impl, None
        written, read = self._pick(*outputs), self._pick(*names)
        target, source = case.operands[written], case.operands[read]
        item, fits = target.values.itemsize, target.values.shape == source.values.shape
        if written != "out" and target.values.dtype != source.values.dtype:
            return case, impl, None
        if fits and target.values.dtype == source.values.dtype and self._rng.random() < 0.6:
            like_source = target._replace(strides=source.strides)
            target = like_source if _has_own_bytes(like_source) else target
        anywhere = int(self._rng.integers(-target.span, source.span + 1)) // item * item
        edges = (source.span - item, item - target.span, source.span, -target.span)
        distance = self._pick(0, 0, 0, item, -item, anywhere, anywhere, self._pick(*edges))
        case = replace(case, operands={**case.operands, written: target})
        shared = (written, read, distance)
        if written != "out":  # it is read too, and now holds some of the input's values
            values = Memory(case, self._rng, shared).arrays[written].copy()
            case = replace(
                case, operands={**case.operands, written: target._replace(values=values)}
            )
        return case, impl, shared

    def _libraries(self, case):
        arguments, keywords = self._arguments(case, Memory(case, self._rng))
        rule = pk.explain(case.function, *arguments, **keywords).rule
        return [impl for impl in pk.implementations(rule) if impl not in OWN]

    def _check_library(self, case, impl, shared):
        if shared and "out" not in case.operands:
            return
        results = self._run(case, impl, 1, shared)
        if results:
            case.verify(*results, own=False)

    def _run(self, case, impl, threads=None, shared=None):
        """The call's results, after checking that nothing else was written."""
        if threads not in (None, pk.get_num_threads()):  # a change drops the stored plans
            pk.set_num_threads(threads)
        self._last_call = (impl, pk.get_num_threads(), shared, case)
        return self._call(case, impl, shared, next(self._sides))

    def _arguments(self, case, memory):
        arrays = dict(memory.arrays)
        out = {"out": arrays.pop("out")} if "out" in arrays else {}
        arguments, keywords = case.arguments(**arrays)
        return arguments, {**keywords, **out}

    def _call(self, case, impl, shared, side):
        memory = Memory(case, self._rng, shared, side)
        arguments, keywords = self._arguments(case, memory)
        call = partial(case.function, *arguments, **keywords, impl=impl)
        call = call if side is None else partial(call_fenced, side, call)
        matrices = [x for x in arguments if sp.issparse(x) and x is not keywords.get("out")]
        before = [] if shared else pickle.dumps(matrices)
        if impl == "parallel":
            how = pk.explain(case.function, *arguments, **keywords, impl=impl)
            self.reached.add((how.rule, how.threads))
        results = self._outcome(case, impl, call)
        if results:
            assert keywords.get("out") is None or results[0] is keywords["out"]
            results = [np.array(x) for x in case.results(results[0], arguments)]
        assert shared or pickle.dumps(matrices) == before, "a sparse operand was changed"
        memory.assert_untouched(but_for_outputs=bool(results))
        return results

    def _outcome(self, case, impl, call):
        """What the call returned, in a list that is empty if it rightly refused."""
        if case.refusal:
            with pytest.raises(case.refusal):
                call()
            return []
        try:
            return [call()]
        except ValueError as error:
            if impl in OWN or not str(error).startswith(f"impl={impl!r} cannot run"):
                raise
            return []


def _has_own_bytes(operand):
    extent = operand.values.itemsize
    for step, n in sorted(zip(map(abs, operand.strides), operand.values.shape, strict=True)):
        if n > 1 and step < extent:
            return False
        extent += step * max(n - 1, 0)
    return True
