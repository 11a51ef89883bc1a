"""Whether floats differ by more than rounding."""

import io
import math
import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from perfkit._measure.arguments.copies import Array, is_tensor, library_of

DOUBLE = 2.0**-52
_EPSILONS = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23, "complex64": 2**-23}
_CHUNK = 1 << 16
# Rounding may move an answer this many times as far as a nudge does, in the best of this many.
_REACH, _NUDGES = 32, 8


def epsilon_of(value: Any) -> float:
    """The precision of a value's dtype, which is float64's unless it is a narrower float."""
    name = str(getattr(value, "dtype", "")).lower()
    if not name:
        return DOUBLE
    return next((epsilon for key, epsilon in _EPSILONS.items() if key in name), DOUBLE)


class Floats(NamedTuple):
    """Two flat arrays that are not exactly equal. `subscript` names an element."""

    a: Array
    b: Array
    epsilon: float
    subscript: Callable[[int], str]

    def excess(self, leeway: Any = 0.0) -> tuple[str, str] | None:
        """The first element that differs by more than rounding and `leeway`, and how it does."""
        a, b = self.a, self.b
        # Two orders of summation may disagree in half their digits. An element that cancels to
        # nearly zero keeps the error of its terms, for which a typical element stands in.
        relative, dtype = math.sqrt(self.epsilon), np.result_type(a, b, np.float64)
        absolute = np.broadcast_to(self.epsilon**0.75 * _typical_magnitude(a) + leeway, a.shape)
        for start in range(0, a.size, _CHUNK):
            part = slice(start, start + _CHUNK)
            x, y = a[part].astype(dtype, copy=False), b[part].astype(dtype, copy=False)
            with np.errstate(all="ignore"):
                gap, allowed = abs(x - y), absolute[part] + relative * np.maximum(abs(x), abs(y))
                close = (gap <= allowed) & np.isfinite(gap)
            if close.all() or (close := close | (x == y) | ((x != x) & (y != y))).all():
                continue
            at = int(close.argmin())
            detail = f"{a[start + at]!s} and {b[start + at]!s}"
            if np.isfinite(gap[at]):
                detail += f", which differ by {gap[at]:.3g} where {allowed[at]:.3g} is allowed"
            return self.subscript(start + at), detail
        return None

    def leeway(self, moved: "Floats | None", reach: float, most: float) -> Any:
        """How far rounding may move each element of `a`, given how far a nudge moved it."""
        if moved is None or moved.a.shape != self.a.shape:
            return 0.0
        with np.errstate(all="ignore"):
            far = abs(moved.a.astype(np.result_type(moved.b, np.float64)) - moved.b)
        far = reach * np.where(_REACH * far <= most, far, 0)
        return np.maximum(far, np.median(far))  # an element may have stayed by chance


class Nudged:
    """What `call` returns when the floats in `arguments` are changed in their last digits.

    An answer that cancels is no more exact than its inputs let it be. How much of their scale
    reaches the answer depends on the function, so it is measured.
    """

    def __init__(self, arguments: Sequence[Any], call: Callable[[Sequence[Any]], Any]) -> None:
        self._arguments, self._call = arguments, call

    def __iter__(self) -> Iterator[tuple[Any, float]]:
        """Each answer, and how many times as far rounding may move it."""
        draws = random.Random(0)
        for number in range(_NUDGES):
            # Moving all of them upward is already the worst case for a sum.
            rng = np.random.default_rng(number) if number else None
            try:
                moved = self._call(_replaced(self._arguments, _nudging(rng, draws)))
                yield moved, _REACH if rng else 1
            except Exception:  # it needs exact inputs, or they cannot be copied
                return

    def most(self, floats: Floats) -> float:
        """The most that rounding could explain. What moves further has jumped, as `floor` does."""
        totals, epsilons = [_total(floats.a)], [floats.epsilon]

        def note(value: Any) -> None:
            totals.append(_total(value))
            epsilons.append(epsilon_of(value))

        try:
            _Pickler(io.BytesIO(), note).dump(self._arguments)
        except Exception:
            return 0.0
        return math.sqrt(max(epsilons)) * sum(totals) if totals[1:] else 0.0


def _step(value: Any) -> float:
    """The relative size of a nudge, which is a change in the last quarter of the digits."""
    return float(epsilon_of(value) ** 0.75 / 4)


def _nudging(rng: Any, draws: random.Random) -> Callable[[Any], Any]:
    def nudge(value: Any) -> Any:
        if type(value) in (float, complex):
            return value + abs(value) * _step(value) * (draws.uniform(-1, 1) if rng else 1)
        step = _step(value) * (rng.uniform(-1, 1, value.shape) if rng else 1)
        if is_tensor(value):
            plain = value.detach()
            moved = plain + plain.abs() * plain.real.new_tensor(step)
            return moved.requires_grad_(value.requires_grad)
        moved = (value + abs(value) * step).astype(value.dtype)
        return np.asanyarray(moved) if isinstance(value, np.ndarray) else moved

    return nudge


class _Pickler(pickle.Pickler):
    """Pickling reaches the floats in any object, and leaves that object as it is."""

    def __init__(self, file: io.BytesIO, change: Callable[[Any], Any]) -> None:
        super().__init__(file, 4)
        self._change = change
        self._places: dict[int, tuple[int, Any]] = {}  # holds each object, so its id stays its own
        self.held: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if not ((is_float := _is_float(value)) or (callable(value) and hasattr(value, "__name__"))):
            return None
        if id(value) not in self._places:
            self._places[id(value)] = len(self.held), value
            self.held.append(self._change(value) if is_float else value)
        return self._places[id(value)][0]


def _replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """A deep copy, in which each float and array of floats is changed."""
    (pickler := _Pickler(file := io.BytesIO(), change)).dump(value)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return pickler.held[place]

    return Unpickler(io.BytesIO(file.getvalue())).load()


def _is_float(value: Any) -> bool:
    if type(value) in (float, complex):
        return True
    is_array = is_tensor(value) or library_of(value) in ("numpy", "jax", "jaxlib", "cupy")
    name = str(getattr(value, "dtype", "")) if is_array else ""
    return name.removeprefix("torch.").startswith(("float", "bfloat", "complex"))


def _total(value: Any) -> float:
    """Of the finite magnitudes."""
    if type(value) in (float, complex):
        return abs(value) if abs(value) < math.inf else 0.0
    sizes = abs(value.detach()).double() if is_tensor(value) else np.asarray(abs(value), float)
    return float(sizes[sizes < math.inf].sum())


def _typical_magnitude(array: Array) -> float:
    sample = abs(array[:: 1 + array.size // 1000].astype(complex))
    sample = np.sort(sample[np.isfinite(sample) & (sample > 0)])
    return float(sample[(sample.size - 1) // 2]) if sample.size else 0.0
