"""Which code a call runs under each value of a constant, seen by tracing its instructions."""

import linecache
import math
import sys
import time
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from perfkit._audit.constant import FAR, Constant
from perfkit._measure.arguments.inputs import Inputs
from perfkit._measure.job import Function
from perfkit._results.wording.units import format_size

_LONGEST_TRACE_S = 2.0  # after which no larger size is tried
_REPEATS = 5
_CLOSE = 1.001  # of two values between which a size changes sides

Jump = tuple[CodeType, int, int]  # from one instruction to the next


class Fork(NamedTuple):
    """Where the two sides part."""

    place: str
    source: str


class Probe:
    """The side that a low value forces is "above", since sizes then lie above the threshold."""

    def __init__(self, constant: Constant, call: Function, setup: Function | None) -> None:
        self._constant, self._call, self._setup = constant, call, setup
        self._signs: dict[Jump, bool] = {}  # the first jump that only one side makes: is it above?
        self._works: dict[float, float | None] = {}
        self._errors: dict[float, Exception] = {}

    def fork(self, sizes: Sequence[float]) -> Fork | float:
        """Or the largest size that was tried, if both sides ran the same code at all of them."""
        for size in sizes:
            start = time.monotonic()
            ends = self._constant.least, FAR
            above, below = ([self._jumps(size, value) for _ in range(3)][1:] for value in ends)
            for is_above, own, other in ((True, above, below), (False, below, above)):
                sure = (j for j in own[0] if j in own[1] and all(j not in each for each in other))
                self._signs |= {jump: is_above for jump in [next(sure, None)] if jump}
            if (
                self._signs
                and size not in self._errors
                and (work := self.work(size)) is not None
                and self._is_steady(size, work)
            ):
                code, offset, _ = next(iter(self._signs))
                number = next(n for _, end, n in code.co_lines() if offset < end) or 0
                source = linecache.getline(code.co_filename, number).strip()
                fork = Fork(f"{Path(code.co_filename).name}:{number}", source)
                self._require_one_side(size, work, fork)
                return fork
            self._signs, self._works = {}, {}
            if time.monotonic() - start > 6 * _LONGEST_TRACE_S:
                break
        for error in self._errors.values():
            raise error
        return size

    def work(self, size: float) -> float | None:
        """The greatest value under which this size is above; None if the value decides nothing."""
        if size not in self._works:
            self._works[size] = self._search(size)
        return self._works[size]

    def is_above(self, size: float, value: float) -> bool:
        jumps = self._jumps(size, value, {code for code, _, _ in self._signs}, self._signs)
        seen = [is_above for jump, is_above in self._signs.items() if jump in jumps]
        return seen[0] if seen else not any(self._signs.values())

    def _search(self, size: float) -> float | None:
        is_whole, low, high = self._constant.is_whole, 0.0, float(FAR)
        guess = self._guess(size)
        # Most code compares the size itself, and then the first tries settle it.
        tries = [guess, guess + 1, guess - 1] if is_whole else [guess, math.nextafter(guess, FAR)]
        tries += [self._constant.today, guess / _CLOSE, guess * _CLOSE, guess / 2, guess * 2]
        tries.append(self._constant.least)
        while tries or high > max(low * _CLOSE, low + is_whole, 1 / FAR):
            value = (
                tries.pop(0) if tries else math.sqrt(max(low, 1 if is_whole else 1 / FAR) * high)
            )
            value = round(value) if is_whole else value
            if not tries and is_whole:
                value = int(min(max(value, low + 1), high - 1))
            if low < value < high:
                low, high = (value, high) if self.is_above(size, value) else (low, value)
        if high == FAR or not low:
            return None
        return int(low) if is_whole else low

    def _guess(self, size: float) -> float:
        """By a power law through the nearest sizes. A test with > makes each work one less."""
        known = sorted(
            (abs(math.log(n / size)), n, w) for n, w in self._works.items() if w and n * size > 0
        )
        if not known:
            return size
        (_, n, work), (_, m, other) = known[0], known[:2][-1]
        less = self._constant.is_whole and work != n
        power = (
            round(math.log((work + less) / (other + less)) / math.log(n / m), 2) if n != m else 1
        )
        guess = (work + less) * (size / n) ** power - less
        return round(guess) if self._constant.is_whole else guess

    def _is_steady(self, size: float, work: float) -> bool:
        """A jump that depends on chance, or on the data, may have seemed to follow the value."""
        values = [work] * _REPEATS + [work * _CLOSE + self._constant.is_whole] * _REPEATS
        whole = (int(each) if self._constant.is_whole else each for each in values)
        return all(self.is_above(size, each) == (each == work) for each in whole)

    def _require_one_side(self, size: float, work: float, fork: Fork) -> None:
        start = next(iter(self._signs))[:2]
        if sum(jump[:2] == start for jump in self._jumps(size, work)) > 1:
            raise ValueError(
                f"one call of size {format_size(size)} takes both sides at {fork.place}, as in a "
                f"recursion, so {self._constant.name} is no threshold on the call's size. Make it "
                "a parameter of a pk.tunable"
            )

    def _jumps(
        self, size: float, value: float, codes: Container[CodeType] = (), last: Container[Jump] = ()
    ) -> dict[Jump, None]:
        """In order, in these `codes` or in all, up to one of the `last`."""
        found: dict[Jump, None] = {}

        def enter(frame: FrameType, _: str, __: Any) -> Callable[..., Any] | None:
            code, before = frame.f_code, frame.f_lasti
            if codes and code not in codes:
                return None

            def step(frame: FrameType, event: str, _: Any) -> Any:
                nonlocal before
                if event == "opcode":
                    found[jump := (code, before, frame.f_lasti)], before = None, frame.f_lasti
                    if jump in last:
                        sys.settrace(None)
                return step

            frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = step, False, True
            return step

        forced, tracer = self._constant.forcing(self._call, value), sys.gettrace()
        sys._getframe().f_trace_opcodes = (
            True  # Python 3.12 traces none unless some frame asks first
        )
        try:
            arguments = Inputs(self._setup(size) if self._setup else size).arguments
            sys.settrace(enter)
            forced(*arguments)
        except Exception as error:  # one side may well fail at some sizes, as the sweep will say
            error.add_note(f"It came at size {size}, with {self._constant.name} = {value}.")
            self._errors.setdefault(size, error.with_traceback(None))
        finally:
            sys.settrace(tracer)
        return found
