"""Whether two values are the same answer, and where they are not."""

import dataclasses
import math
import reprlib
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from numbers import Number, Rational
from subprocess import CompletedProcess
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from perfkit._measure.arguments.copies import ATOMS, Array, is_sparse, is_tensor, library_of
from perfkit._measure.checks.rounding import Floats, Nudged, epsilon_of

_SEQUENCES = (list, tuple, range, deque)
_FLAT: tuple[set[type], ...] = (
    {bool},
    {int},
    {bool, int},
    {float},
    {complex},
    {float, complex},
    set(),
)


class Difference(NamedTuple):
    place: str  # such as "['a'][0]"; empty for the whole value
    detail: str
    is_sure: bool = True  # False where the values could not be compared


class _Parts(NamedTuple):
    step: str
    a: Any
    b: Any


_Found = Iterator[Difference | Floats | _Parts]


def difference(
    a: Any, b: Any, is_strict: bool = False, nudged: Nudged | None = None
) -> Difference | None:
    """The first place where two values differ by more than rounding, or cannot be compared.

    `is_strict` asks whether `b` can take the place of `a` in a program, and so holds it to the
    types and the precision of `a`. `nudged` gives `a` again, for slightly different inputs.
    """
    unsure, doubtful = None, {}
    for place, found in _Walk(is_strict).unequal(a, b):
        if isinstance(found, Floats):
            if excess := found.excess():
                if not nudged:
                    return Difference(place + excess[0], excess[1])
                doubtful[place] = found
        elif found.is_sure:
            return found._replace(place=place + found.place)
        else:
            unsure = unsure or found._replace(place=place)
    return (_beyond_rounding(a, doubtful, nudged) if nudged and doubtful else None) or unsure


def _beyond_rounding(a: Any, doubtful: dict[str, Floats], nudged: Nudged) -> Difference | None:
    most, leeways = nudged.most(next(iter(doubtful.values()))), dict.fromkeys(doubtful, 0.0)

    def first() -> Difference | None:
        found = ((place, floats.excess(leeways[place])) for place, floats in doubtful.items())
        return next((Difference(place + at[0], at[1]) for place, at in found if at), None)

    for again, reach in () if any(each.excess(most) for each in doubtful.values()) else nudged:
        moved = {place: each for place, each in _Walk().unequal(a, again) if type(each) is Floats}
        for place, floats in doubtful.items():
            leeway = floats.leeway(moved.get(place), reach, most)
            leeways[place] = np.maximum(leeways[place], leeway)
        if not first():
            break
    return first()


def user_difference(check: Callable[[Any, Any], object], a: Any, b: Any) -> Difference | None:
    """Call `check(first, other)` as perfplot does: once for each element of a tuple."""
    if not (isinstance(a, tuple) and isinstance(b, tuple)):
        return _refusal(check, "", a, b)
    found = (each if type(each) is Difference else _refusal(check, *each) for each in _items(a, b))
    return next(filter(None, found), None)


def _refusal(check: Callable[[Any, Any], object], place: str, a: Any, b: Any) -> Difference | None:
    try:
        answer = check(a, b)
    except AssertionError as error:
        return Difference(place, f"equality_check says: {str(error).strip()}")
    # Checks that assert, such as those of numpy.testing, return None when all is well.
    if answer is None or np.all(np.asarray(answer)):
        return None
    return Difference(place, f"equality_check refuses {show(a)} and {show(b)}")


class _Walk:
    """It keeps its own stack, since a linked list is deeper than Python's."""

    def __init__(self, is_strict: bool = False) -> None:
        self._is_strict = is_strict
        self._seen: dict[tuple[int, int], object] = {}  # holds each pair, so its ids stay its own

    def unequal(self, a: Any, b: Any) -> Iterator[tuple[str, Difference | Floats]]:
        stack = [("", self._compared(a, b, is_whole=True))]
        while stack:
            if (found := next(stack[-1][1], None)) is None:
                stack.pop()
            elif not isinstance(found, _Parts):
                yield "".join(step for step, _ in stack), found
            elif (key := (id(found.a), id(found.b))) not in self._seen:
                if type(found.a) not in ATOMS:
                    self._seen[key] = found
                stack.append((found.step, self._compared(found.a, found.b)))

    def _compared(self, a: Any, b: Any, is_whole: bool = False) -> _Found:
        if a is b or _is_same(a, b):
            return
        if self._is_strict and (unlike := _unlike(a, b)):
            yield Difference("", unlike)
            return
        epsilon = epsilon_of(a) if self._is_strict else max(epsilon_of(a), epsilon_of(b))
        if is_sparse(a) and is_sparse(b):
            yield from self._sparse(a, b, epsilon)
        elif library_of(a) == library_of(b) == "pandas" and all(hasattr(x, "axes") for x in (a, b)):
            yield from _frames(a, b)
        elif all(library_of(x) == "polars" and hasattr(x, "get_columns") for x in (a, b)):
            yield _Parts(".columns", a.columns, b.columns)
            yield _Parts("", a.to_dict(), b.to_dict())
        else:
            yield from self._plain(_plain(a), _plain(b), epsilon, is_whole)

    def _plain(self, a: Any, b: Any, epsilon: float, is_whole: bool) -> _Found:
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            if odd := [key for key in [*a, *b] if key not in a or key not in b]:
                yield Difference(f"[{show(odd[0])}]", "only one has this key")
            else:
                yield from (_Parts(f"[{key!r:.60}]", a[key], b[key]) for key in a)
        elif isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            yield from self._arrays(a, b, epsilon)
        elif _has_items(a) and _has_items(b):
            yield from _items(a, b)
        elif _has_items(a) or _has_items(b):
            yield Difference("", f"{show(a)} and {show(b)}")
        elif type(a) is type(b) and _lacks_equality(a):
            yield from _objects(a, b, is_whole)
        else:
            yield from self._scalars(*(x.item() if type(x) is np.ndarray else x for x in (a, b)))

    def _scalars(self, a: Any, b: Any) -> _Found:
        """What is no array, such as a `Decimal` or an object with its own `==`."""
        try:
            if np.all(a == b) or (isinstance(a, Number) and a != a and b != b):
                return
        except Exception as error:
            yield Difference("", f"== raises {type(error).__name__} for {show(a)}", False)
            return
        is_rounded = (isinstance(b, float) and _is_exact(a) and not self._is_strict) or (
            isinstance(a, float) and _is_exact(b)
        )
        if is_rounded and max(abs(a), abs(b)) < sys.float_info.max:
            yield _Parts("", float(a), float(b))
        else:
            yield Difference("", f"{show(a)} and {show(b)}")

    def _arrays(self, a: Array, b: Array, epsilon: float) -> _Found:
        kinds, subscript = a.dtype.kind + b.dtype.kind, partial(_subscript, a.shape)
        if a.shape != b.shape:
            yield Difference("", f"shapes {a.shape} and {b.shape}")
        elif a.dtype.names and a.dtype.names == b.dtype.names:
            yield from (_Parts(f"[{name!r}]", a[name], b[name]) for name in a.dtype.names)
        elif set(kinds) <= set("biufc"):
            yield from self._numbers(a.ravel(), b.ravel(), epsilon, subscript)
        elif not (kinds[0] == kinds[1] != "O" and np.array_equal(a, b, kinds[0] in "mM")):
            if kinds in ("mm", "MM"):
                a, b = a.astype(np.result_type(a, b)), b.astype(np.result_type(a, b))
            pairs = enumerate(zip(a.ravel().tolist(), b.ravel().tolist(), strict=True))
            yield from (_Parts(subscript(k), x, y) for k, (x, y) in pairs if not _is_same(x, y))

    def _numbers(
        self, a: Array, b: Array, epsilon: float, subscript: Callable[[int], str]
    ) -> _Found:
        if a.dtype.kind in "biu" and (b.dtype.kind in "biu" or self._is_strict):
            # Beside a float, a large integer would be rounded too.
            same = a == b if b.dtype.kind in "biu" else a.astype(object) == b.astype(object)
            if not same.all():
                at = int(same.argmin())
                yield Difference(subscript(at), f"{a[at]!s} and {b[at]!s}")
        elif not np.array_equal(a, b):
            yield Floats(a, b, epsilon, subscript)

    def _sparse(self, a: Any, b: Any, epsilon: float) -> _Found:
        """By the union of the stored entries: a dense copy may not fit in memory."""
        if a.shape != b.shape:
            yield Difference("", f"shapes {a.shape} and {b.shape}")
            return
        entries = [matrix.tocoo() for matrix in (a, b)]
        keys = [np.ravel_multi_index(coo.coords, a.shape) for coo in entries]
        union, slots = np.unique(np.concatenate(keys), return_inverse=True)
        x, y = (np.zeros(len(union), coo.dtype) for coo in entries)
        for total, coo, slot in zip((x, y), entries, np.split(slots, [len(keys[0])]), strict=True):
            np.add.at(total, slot, coo.data)
        yield from self._numbers(x, y, epsilon, lambda at: _subscript(a.shape, union[at]))


def _unlike(a: Any, b: Any) -> str:
    """Why `b` could not stand for `a`, whatever it holds. Any number can stand for another."""
    if all(isinstance(x, Number | np.generic | str) for x in (a, b)):
        # But a float cannot stand for an integer. The sum of no floats is the integer 0.
        is_rounded = isinstance(a, Rational) and a and isinstance(b, float | np.floating)
        return f"the types {type(a).__name__} and {type(b).__name__}" if is_rounded else ""
    if not isinstance(b, type(a)):
        return f"the types {type(a).__name__} and {type(b).__name__}"
    dtypes = [str(getattr(x, "dtype", "")) for x in (a, b)]
    is_text = isinstance(a, np.ndarray) and a.dtype.kind == b.dtype.kind in "SU"
    if dtypes[0] != dtypes[1] and not is_text and 0 not in getattr(a, "shape", ()):
        return "the dtypes {} and {}".format(*dtypes)
    return ""


def _plain(value: Any) -> Any:
    """Numbers, flat lists of numbers and every kind of array as NumPy arrays."""
    if is_sparse(value):
        return value.toarray()
    if is_tensor(value):
        tensor = value.detach().cpu().to_dense().resolve_conj()
        return (
            tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
        ).numpy()
    if library_of(value) == "cupy":
        return value.get()
    if library_of(value) == "cupyx" and hasattr(value, "toarray"):
        return value.toarray().get()
    if library_of(value) == "pandas" and hasattr(value, "to_numpy") and hasattr(value, "shape"):
        array = value.to_numpy()  # which makes floats of integers, if one is missing
        is_lossy = array.dtype.kind == "f" and getattr(value, "dtype", array.dtype).kind in "iu"
        is_boxed = is_lossy or array.dtype == object
        return value.to_numpy(dtype=object, na_value=np.nan) if is_boxed else array
    if library_of(value) == "polars" and hasattr(value, "has_nulls") and value.has_nulls():
        return [math.nan if each is None else each for each in value.to_list()]
    if np.ma.isMaskedArray(value) and value.dtype.kind in "biufc":
        data = value.data.astype(object) if value.dtype.kind in "iu" else value.data
        return np.where(value.mask, np.nan, data) if value.mask.any() else value.data
    if np.ma.isMaskedArray(value):
        return value.tolist()
    if isinstance(value, str | bytes | type):
        return value
    if (torch := sys.modules.get("torch")) and hasattr(type(value), "state_dict"):
        is_model = isinstance(value, torch.nn.Module | torch.optim.Optimizer)
        return value.state_dict() if is_model else value
    if isinstance(value, CompletedProcess):
        return value.stdout  # the commands differ on purpose
    if isinstance(value, _SEQUENCES) and (kinds := set(map(type, value))) in _FLAT:
        array = np.asarray(value)
        return value if int in kinds and array.dtype.kind == "f" else array  # past 64 bits
    if type(value) in (bool, int, float, complex) or hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.type.__module__ == "ml_dtypes":
            return array.astype(np.float32)
        return array.item() if array.dtype == object and not array.ndim else array
    return value


def _frames(a: Any, b: Any) -> _Found:
    if a.shape != b.shape:
        yield Difference("", f"shapes {a.shape} and {b.shape}")
        return
    for name, x, y in zip((".index", ".columns"), a.axes, b.axes, strict=False):
        if not x.equals(y):
            yield _Parts(name, _plain(x), _plain(y))
    if a.ndim == 1:
        yield _Parts("", a.array, b.array)
    for place, column in enumerate(a.columns if a.ndim > 1 else ()):
        yield _Parts(f"[{column!r}]", a.iloc[:, place].array, b.iloc[:, place].array)


def _items(a: Any, b: Any) -> Iterable[Difference | _Parts]:
    if len(a) != len(b):
        return [Difference("", f"lengths {len(a)} and {len(b)}")]
    return (_Parts(f"[{k}]", x, y) for k, (x, y) in enumerate(zip(a, b, strict=True)))


def _objects(a: Any, b: Any, is_whole: bool) -> _Found:
    """By what pickle would rebuild them from, which refuses state that it cannot see."""
    hidden = Difference("", f"nothing in a {type(a).__name__} can be compared", False)
    if dataclasses.is_dataclass(a):
        names = [field.name for field in dataclasses.fields(a) if field.compare]
        parts = [_Parts(f".{n}", getattr(a, n, None), getattr(b, n, None)) for n in names]
    else:
        try:
            own, other = _state(a), _state(b)
        except Exception:
            yield hidden
            return
        # One that only one has is a cache, if it is private or as a `cached_property` leaves it.
        lone = [n for n in own.keys() ^ other.keys() if n[:1] != "_" and not hasattr(type(a), n)]
        names = [n for n in own if n in other] + sorted(lone)
        parts = [_Parts(n and f".{n}", own.get(n), other.get(n)) for n in names]
    yield from parts
    if is_whole and not parts:
        yield hidden


def _state(value: Any) -> dict[str, Any]:
    """The attributes by name. Anything else is under the empty name."""
    _, arguments, *rest = value.__reduce_ex__(4)
    state: Any = rest[0] if rest else None
    items = [list(each or ()) for each in rest[1:3]]  # of a list or a dict
    is_pair = type(state) is tuple and len(state) == 2 and type(state[1]) is dict  # with slots
    if is_pair and type(state[0]) in (dict, type(None)):
        state = {**(state[0] or {}), **state[1]}
    named = state if type(state) is dict and all(type(key) is str for key in state) else None
    others = [each for each in arguments if each is not type(value)] + list(filter(None, items))
    others += [state] if named is None and state is not None else []
    return {**(named or {}), **({"": others} if others else {})}


def _lacks_equality(value: Any) -> bool:
    """Whether its own `==` would not do. Classes and singletons are known by their identity."""
    kind: Any = type(value)
    if isinstance(value, type) or hasattr(kind, "__members__"):
        return False
    return dataclasses.is_dataclass(value) or kind.__eq__ in (object.__eq__, SimpleNamespace.__eq__)


def _is_same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and type(a) in ATOMS and a == b


def _is_exact(value: object) -> bool:
    return isinstance(value, Rational) or (isinstance(value, Decimal) and value.is_finite())


def _has_items(value: object) -> bool:
    return value.ndim > 0 if isinstance(value, np.ndarray) else isinstance(value, _SEQUENCES)


def _subscript(shape: tuple[int, ...], index: int) -> str:
    return f"[{', '.join(map(str, np.unravel_index(index, shape)))}]" if shape else ""


def show(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}" if value.ndim else str(value)
    return _Brief().repr(value)


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        """Python refuses to print a whole number of more than 4,300 digits."""
        if x.bit_length() < 1000:
            return super().repr_int(x, level)
        kind = "negative number" if x < 0 else "number"
        return f"a {kind} of {math.floor(math.log10(abs(x))) + 1:,} digits"
