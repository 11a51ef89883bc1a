"""From a parsed tree to a typed one, with each cast that NumPy would make spelt out."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.complex_numbers import part_of
from perfkit._kernels.fused import ON_COMPLEX, Node
from perfkit._kernels.loops import MAX_OPERANDS
from perfkit._kernels.numbers import EXACT_INTEGERS, converter
from perfkit._ops.checks import name_of
from perfkit._ops.dtypes import COMPLEX, INTEGERS
from perfkit._ops.expressions.in_numpy import WEAK, apply, value_of
from perfkit._ops.expressions.parser import Tree

_FLOATS = ("float32", "float64")
DTYPES = ("bool", *_FLOATS, *INTEGERS, *COMPLEX)
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_TESTS = ("isnan", "isinf", "isfinite", "signbit")
_ON_BOOLS = {
    *COMPARISONS, "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "where", "minimum",
    "maximum", "positive",
}  # fmt: skip
_ON_INTEGERS = {
    *_ON_BOOLS, "add", "subtract", "multiply", "negative", "abs", "remainder", "floor_divide",
    "fmod", "left_shift", "right_shift",
}  # fmt: skip
_KEEP_REALS = ("real", "conj", "copy")
_AS_LOGIC = {"add": "bitwise_or", "multiply": "bitwise_and"}
_QUICKER_BY_A_CONSTANT = ("power", "floor_divide", "remainder", "fmod", "left_shift", "right_shift")
_WHOLE_POWERS = range(-4, 9)


class Source(NamedTuple):
    """An input of the kernel: an array, or a part made of numbers, computed on each call."""

    tree: Tree
    dtype: np.dtype
    number: type | None = None


class Lowered(NamedTuple):
    tree: Tree
    typed: Node
    inputs: tuple[Source, ...]
    dtype: np.dtype  # of the result
    rule_dtype: str  # whose thresholds apply
    unsupported: str | None


class _Part(NamedTuple):
    tree: Tree
    probe: Any  # an empty array of the right dtype, or the number itself
    typed: Node | None = None  # None for numbers, until their dtype is known
    literal: bool = False


@lru_cache(maxsize=512)
def literals_of(tree: Tree) -> tuple[Tree, ...]:
    """The parts without a name, which a kernel reads as inputs, so that others need no new code."""

    def leaves(part: Tree) -> list[Tree]:
        if part[0] in ("name", "number"):
            return [part]
        found = [leaf for each in part[1:] for leaf in leaves(each)]
        return found if any(leaf[0] == "name" for leaf in found) else [part]

    found = dict.fromkeys(leaves(tree))
    return tuple(leaf for leaf in found if leaf[0] != "name") * (len(found) < MAX_OPERANDS // 2)


def lower(tree: Tree, values: Mapping[str, Any], reads_literals: bool = True) -> Lowered:
    lowering = _Lowering(values, literals_of(tree) if reads_literals else ())
    root = lowering.visit(tree)
    dtype = np.asarray(root.probe).dtype
    typed = lowering.cast(root, dtype)
    if root.typed is None:
        lowering.give_up("the expression has no arrays")
    if len(lowering.inputs) >= MAX_OPERANDS:
        lowering.give_up(f"perfkit's kernels take fewer than {MAX_OPERANDS} inputs")
    rule_dtype = "float64" if lowering.widest > 4 else "float32"
    return Lowered(tree, typed, tuple(lowering.inputs), dtype, rule_dtype, lowering.unsupported)


def inputs_of(sources: tuple[Source, ...], values: Mapping[str, Any]) -> tuple[Any, ...] | None:
    """The kernel's inputs, or None if these numbers do not suit the types it was made for."""
    inputs = []
    for tree, dtype, number in sources:
        x = value_of(tree, values)
        if number and type(x) is np.ndarray and not x.ndim:
            x = x[()]
        if number and (type(x) is not number or (x := _as_dtype(x, dtype)) is None):
            return None
        inputs.append(x)
    return tuple(inputs)


def _as_dtype(number: Any, dtype: np.dtype) -> np.ndarray | None:
    try:
        if type(number) is float and -3e38 < number < 3e38:  # errstate takes a microsecond
            return np.array(number, dtype)
        with np.errstate(all="ignore"):
            return np.array(number, dtype)
    except OverflowError:
        return None


def _probe(name: str, operands: list[Any]) -> Any:
    """The step on empty arrays and numbers, which shows its dtype or NumPy's objection to it."""
    dtypes = [np.asarray(x).dtype for x in operands]
    # NumPy holds an integer beyond 64 bits as an object, unless an array gives it a dtype.
    vast = any(type(x) is int and t.kind == "O" for x, t in zip(operands, dtypes, strict=True))
    out_of_range = f"evaluate: an integer is out of range for {name}; write it as a float"
    try:
        return apply(name, *operands)
    except OverflowError as error:
        raise ValueError(f"{out_of_range} ({error})") from None
    except (TypeError, AttributeError):
        if vast:
            raise ValueError(out_of_range) from None
        kinds = " and ".join(map(str, dtypes))
        hint = "; put each comparison in parentheses" if name.startswith("bitwise") else ""
        hint = "; for a power, write **" if name == "bitwise_xor" else hint
        raise TypeError(f"evaluate: {name} is not defined for {kinds}{hint}") from None


class _Lowering:
    def __init__(self, values: Mapping[str, Any], literals: tuple[Tree, ...]) -> None:
        self.values, self.literals, self.widest = values, literals, 0
        self.inputs: list[Source] = []
        self.unsupported: str | None = None

    def give_up(self, reason: str) -> Node:
        self.unsupported = self.unsupported or reason
        return ()

    def read(self, source: Source) -> Node:
        if source not in self.inputs:
            self.inputs.append(source)
        node = ("input", self.inputs.index(source))
        return ("cast", "bool", node) if source.dtype.kind == "b" else node

    def visit(self, tree: Tree) -> _Part:
        name = tree[0]
        if name in ("name", "number"):
            x = value_of(tree, self.values)
            if isinstance(x, np.ndarray):
                return _Part(tree, np.empty(0, x.dtype), self.read(Source(tree, x.dtype)))
            return _Part(tree, x, None, name == "number")
        parts = [self.visit(operand) for operand in tree[1:]]
        probe = _probe(name, [part.probe for part in parts])
        if all(part.typed is None for part in parts):
            number = probe[()] if isinstance(probe, np.ndarray) else probe
            return _Part(tree, number, None, all(part.literal for part in parts))
        return _Part(tree, probe, self.typed(name, parts, probe.dtype))

    def typed(self, name: str, parts: list[_Part], result: np.dtype) -> Node:
        if result.kind == "c" or any(np.iscomplexobj(part.probe) for part in parts):
            return self.typed_complex(name, parts, result)
        dtype = result
        if name in COMPARISONS or name in _TESTS:
            dtype = np.result_type(*(part.probe for part in parts))
            strong = [np.asarray(p.probe).dtype.kind for p in parts if type(p.probe) not in WEAK]
            if dtype.kind == "f" and sorted(strong) == ["i", "u"]:
                return self.give_up("perfkit has no kernel to compare uint64 with signed integers")
        if name == "where":
            branches = [self.cast(part, dtype) for part in parts[1:]]
            return (name, self.cast(parts[0], np.dtype(bool)), *branches)
        if name == "power" and parts[1].literal and name_of(dtype) in DTYPES[1:]:
            exponent = parts[1].probe
            if exponent in _WHOLE_POWERS and (exponent >= 0 or dtype.kind == "f"):
                return ("whole_power", int(exponent), self.cast(parts[0], dtype))
            if exponent == 0.5:
                return ("sqrt", self.cast(parts[0], dtype))
        elif name == "power" and parts[1].typed is None and name_of(dtype) in _FLOATS:
            name = "scalar_power"
        if name in ("ones_like", "imag"):  # the operand stays, since it gives the shape
            one = ("whole_power", 0, self.cast(parts[0], dtype))
            return one if name == "ones_like" else ("cast", name_of(dtype), ("not_equal", one, one))
        if name in _KEEP_REALS or name == "round":
            name = "rint" if name == "round" and dtype.kind == "f" else "positive"
        name = _AS_LOGIC.get(name, name) if dtype.kind == "b" else name
        if dtype.kind in "biu" and name not in (_ON_BOOLS if dtype.kind == "b" else _ON_INTEGERS):
            return self.give_up(f"perfkit has no kernel for {name} of {dtype}")
        if name in _QUICKER_BY_A_CONSTANT and (dtype.kind != "f" or name == "power"):
            return (name, self.cast(parts[0], dtype), self.cast(parts[1], dtype, is_fixed=True))
        return (name, *(self.cast(part, dtype) for part in parts))

    def typed_complex(self, name: str, parts: list[_Part], result: np.dtype) -> Node:
        if name == "complex":
            return (name, *(self.cast(part, part_of(result)) for part in parts))
        if (
            name == "power"
            and parts[1].literal
            and type(parts[1].probe) is int
            and parts[1].probe == 2
        ):
            name, parts = "multiply", [parts[0]] * 2
        name = "positive" if name == "copy" else name
        if name not in ON_COMPLEX or (name == "where" and np.iscomplexobj(parts[0].probe)):
            return self.give_up(f"perfkit has no kernel for {name} of complex numbers")
        dtypes = [result if result.kind == "c" else parts[0].probe.dtype] * len(parts)
        if name == "where":
            dtypes[0] = np.dtype(bool)
        return (name, *map(self.cast, parts, dtypes))

    def cast(self, part: _Part, dtype: np.dtype, is_fixed: bool = False) -> Node:
        name = name_of(dtype)
        if name not in DTYPES:
            return self.give_up(f"perfkit has no kernel for dtype {name}")
        self.widest = max(self.widest, dtype.itemsize)
        if part.typed is not None:
            return part.typed if part.probe.dtype == dtype else ("cast", name, part.typed)
        number = _as_dtype(part.probe, dtype)
        if number is None:
            return self.give_up(f"a number is outside the range of {name}")
        is_read = part.tree in self.literals and not is_fixed and abs(number) < EXACT_INTEGERS
        if part.literal and not (is_read and converter(type(part.probe), dtype)):
            return ("constant", repr(int(number) if dtype.kind == "b" else number.item()), name)
        return self.read(Source(part.tree, dtype, type(part.probe)))
