"""Vectors and pointers whose operators emit LLVM instructions.

A function over these values runs once, while its caller compiles (see `tracing`), so its Python
loops unroll and its `if`s on dtypes vanish. A vector may be wider than a register: LLVM splits
it, which unrolls the loop that uses it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from llvmlite import ir

BOOL, INT32, INT64 = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.int64)
UINT8, UINT16, UINT32 = np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.uint32)
UINT64 = np.dtype(np.uint64)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

Operand: TypeAlias = "Vec | int | float"

_builders: list[Any] = []  # guarded by Numba's compiler lock
_I32 = ir.IntType(32)
ADDRESS = ir.IntType(8).as_pointer()


@contextmanager
def emitting_to(target: Any) -> Iterator[None]:
    _builders.append(target)
    try:
        yield
    finally:
        _builders.pop()


def builder() -> Any:
    return _builders[-1]


def llvm_type(dtype: np.dtype, lanes: int = 1) -> Any:
    if dtype.kind == "f":
        element = {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if lanes == 1 else ir.VectorType(element, lanes)


def call_function(name: str, result_type: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic or a C function by name."""
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    module = builder().module
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return builder().call(function, arguments)


def _operator(floating: str, signed: str, unsigned: str = "", *, swap: bool = False) -> Any:
    def apply(self: "Vec", other: Operand) -> "Vec":
        a, b = _alike(other, self) if swap else _alike(self, other)
        name = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return a.holding(getattr(builder(), name)(a.value, b.value))

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: "Vec", other: Operand) -> "Vec":
        a, b = _alike(self, other)
        floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": floating, "i": "icmp_signed"}.get(a.dtype.kind, "icmp_unsigned")
        return Vec(getattr(builder(), name)(symbol, a.value, b.value), BOOL, a.lanes)

    return apply


Binary: TypeAlias = Callable[["Vec", Operand], "Vec"]


class Vec:
    """`lanes` values of one dtype. With one lane it is a scalar, which broadcasts."""

    def __init__(self, value: Any, dtype: np.dtype, lanes: int = 1) -> None:
        self.value, self.dtype, self.lanes = value, dtype, lanes

    __add__: Binary = _operator("fadd", "add")
    __sub__: Binary = _operator("fsub", "sub")
    __mul__: Binary = _operator("fmul", "mul")
    __truediv__: Binary = _operator("fdiv", "sdiv", "udiv")  # integers round towards 0
    __radd__: Binary = _operator("fadd", "add", swap=True)
    __rsub__: Binary = _operator("fsub", "sub", swap=True)
    __rmul__: Binary = _operator("fmul", "mul", swap=True)
    __rtruediv__: Binary = _operator("fdiv", "", swap=True)
    __and__: Binary = _operator("", "and_")
    __or__: Binary = _operator("", "or_")
    __xor__: Binary = _operator("", "xor")
    __lshift__: Binary = _operator("", "shl")
    __rshift__: Binary = _operator("", "ashr", "lshr")
    __lt__: Binary = _comparison("<")
    __le__: Binary = _comparison("<=")
    __gt__: Binary = _comparison(">")
    __ge__: Binary = _comparison(">=")
    equals: ClassVar[Binary] = _comparison("==")
    differs: ClassVar[Binary] = _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("a vector has no value while it is traced: use where() or branch()")

    def __neg__(self) -> "Vec":
        return self.holding(builder().fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Vec":
        return self ^ (1 if self.dtype == BOOL else -1)

    def __abs__(self) -> "Vec":
        return apply_llvm("fabs", self) if self.dtype.kind == "f" else where(self < 0, -self, self)

    def __getitem__(self, lane: int) -> "Vec":
        return Vec(builder().extract_element(self.value, _I32(lane)), self.dtype)

    def holding(self, value: Any) -> "Vec":
        return Vec(value, self.dtype, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as the names of LLVM's intrinsics spell it."""
        element = llvm_type(self.dtype).intrinsic_name
        return str(element) if self.lanes == 1 else f"v{self.lanes}{element}"

    def splat(self, lanes: int) -> "Vec":
        if lanes == self.lanes:
            return self
        empty = llvm_type(self.dtype, lanes)(ir.Undefined)
        first = Vec(builder().insert_element(empty, self.value, _I32(0)), self.dtype, lanes)
        return shuffle(first, first, [0] * lanes)

    def view(self, dtype: np.dtype) -> "Vec":
        """The same bits as another dtype."""
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        return Vec(builder().bitcast(self.value, llvm_type(dtype, lanes)), dtype, lanes)

    def astype(self, dtype: np.dtype) -> "Vec":
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.differs(0)
        wider = dtype.itemsize > self.dtype.itemsize or self.dtype == BOOL
        if self.dtype.kind == "f":
            name = ("fpext" if wider else "fptrunc") if dtype.kind == "f" else "fptosi"
        elif dtype.kind == "f":
            name = "sitofp" if self.dtype.kind == "i" else "uitofp"
        else:
            name = ("sext" if self.dtype.kind == "i" else "zext") if wider else "trunc"
        value = getattr(builder(), name)(self.value, llvm_type(dtype, self.lanes))
        return Vec(value, dtype, self.lanes)

    def part(self, start: int, lanes: int) -> "Vec":
        return self[start] if lanes == 1 else shuffle(self, self, range(start, start + lanes))

    def halves(self) -> tuple["Vec", "Vec"]:
        half = self.lanes // 2
        return self.part(0, half), self.part(half, half)

    def sum(self) -> "Vec":
        """The lanes added pairwise."""
        if self.lanes == 1:
            return self
        low, high = self.halves()
        return (low + high).sum()

    def as_bits(self) -> "Vec":
        """Up to 64 conditions as one word, with the first lane lowest."""
        bits = builder().bitcast(self.value, ir.IntType(self.lanes))
        return Vec(builder().zext(bits, llvm_type(INT64)), INT64)

    def any(self) -> "Vec":
        if self.lanes == 1:
            return self
        name = f"llvm.vector.reduce.or.{self.suffix}"
        return Vec(call_function(name, llvm_type(BOOL), self.value), BOOL)


def constant(number: float | Sequence[float], dtype: np.dtype, lanes: int = 1) -> Vec:
    numbers = list(number) if isinstance(number, Sequence) else [number] * lanes
    items = [llvm_type(dtype)(float(n) if dtype.kind == "f" else int(n)) for n in numbers]
    value = items[0] if len(items) == 1 else llvm_type(dtype, len(items))(items)
    return Vec(value, dtype, len(items))


def _alike(*operands: Operand) -> list[Vec]:
    """The operands with one dtype and width: numbers and scalars follow the widest vector."""
    model = max((x for x in operands if isinstance(x, Vec)), key=lambda x: x.lanes)
    return [
        x.astype(model.dtype).splat(model.lanes)
        if isinstance(x, Vec)
        else constant(x, model.dtype, model.lanes)
        for x in operands
    ]


def apply_llvm(name: str, *operands: Operand) -> Vec:
    """One of LLVM's lane-by-lane intrinsics, such as `sqrt` or `copysign`."""
    first, *_ = vectors = _alike(*operands)
    values = [vector.value for vector in vectors]
    return first.holding(call_function(f"llvm.{name}.{first.suffix}", first.value.type, *values))


def lowest_bit(word: Vec) -> Vec:
    """The place of the lowest bit that is set. There must be one."""
    name, kind = f"llvm.cttz.{word.suffix}", word.value.type
    return word.holding(call_function(name, kind, word.value, llvm_type(BOOL)(1)))


def fma(a: Operand, b: Operand, c: Operand) -> Vec:
    """a·b + c, rounded once where the processor can."""
    x, y, z = _alike(a, b, c)
    return apply_llvm("fmuladd", x, y, z) if x.dtype.kind == "f" else x * y + z


def pairwise_sum(terms: Sequence[Vec]) -> Vec:
    half = len(terms) // 2
    return pairwise_sum(terms[:half]) + pairwise_sum(terms[half:]) if half else terms[0]


def where(condition: Vec, a: Operand, b: Operand) -> Vec:
    x, y = _alike(a, b)
    lanes = max(x.lanes, condition.lanes)
    x, y = x.splat(lanes), y.splat(lanes)
    return x.holding(builder().select(condition.value, x.value, y.value))


def branch(condition: Vec, rare: Callable[[], Vec], usual: Callable[[], Vec]) -> Vec:
    """Run only one of two computations, by a scalar condition."""
    arms = []
    with builder().if_else(condition.value, likely=False) as blocks:
        for block, compute in zip(blocks, (rare, usual), strict=True):
            with block:
                arms.append((compute(), builder().block))
    merged = builder().phi(arms[0][0].value.type)
    for result, source in arms:
        merged.add_incoming(result.value, source)
    return arms[0][0].holding(merged)


def when(
    condition: Vec, compute: Callable[[], Sequence[Vec]], otherwise: Sequence[Vec] = ()
) -> Sequence[Vec]:
    """What `compute` gives if a scalar condition holds. Its instructions run only then."""
    before = builder().block
    with builder().if_then(condition.value):
        results, last = compute(), builder().block
    merged = [builder().phi(other.value.type) for other in otherwise]
    for node, result, other in zip(merged, results, otherwise, strict=True):
        node.add_incoming(result.value, last)
        node.add_incoming(other.value, before)
    return [other.holding(node) for other, node in zip(otherwise, merged, strict=True)]


def repeat(count: Vec, state: Sequence[Any], step: Callable[..., Sequence[Any]]) -> list[Any]:
    """Apply `step` to the vectors and pointers in `state`, `count` times."""
    counted = [constant(0, count.dtype), *state]
    return while_below(count, counted, lambda k, *items: [k + 1, *step(*items)])[1:]


def while_below(stop: Vec, state: Sequence[Any], step: Callable[..., Sequence[Any]]) -> list[Any]:
    """Apply `step` to `state` while its first item is below `stop`, in a real loop.

    LLVM does not unroll it, which would only spill registers.
    """
    emit = builder()
    before, body, after = emit.block, emit.append_basic_block(), emit.append_basic_block()
    emit.cbranch((state[0] < stop).value, body, after)

    def merged() -> list[Any]:
        nodes = [emit.phi(item.value.type) for item in state]
        for node, item in zip(nodes, state, strict=True):
            node.add_incoming(item.value, before)
        return [item.holding(node) for node, item in zip(nodes, state, strict=True)]

    emit.position_at_end(body)
    current = merged()
    following = step(*current)
    last = emit.block
    _forbid_unrolling(emit.cbranch((following[0] < stop).value, body, after))
    emit.position_at_end(after)
    final = merged()
    for node, item in zip([*current, *final], [*following, *following], strict=True):
        node.value.add_incoming(item.value, last)
    return final


def _forbid_unrolling(back_edge: Any) -> None:
    module = builder().module
    # LLVM knows a loop's properties by a node that refers to itself.
    node = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, module.add_metadata(["llvm.loop.unroll.disable"]))
    back_edge.set_metadata("llvm.loop", node)


@contextmanager
def either(condition: Vec) -> Iterator[tuple[Any, Any]]:
    """Two blocks to use in `with`: what is emitted in the first runs only if `condition` holds."""
    with builder().if_else(condition.value) as blocks:
        yield blocks


def from_scalars(items: Sequence[Vec]) -> Vec:
    value = llvm_type(items[0].dtype, len(items))(ir.Undefined)
    for lane, item in enumerate(items):
        value = builder().insert_element(value, item.value, _I32(lane))
    return Vec(value, items[0].dtype, len(items))


def joined(parts: Sequence[Vec]) -> Vec:
    """Vectors of one width end to end."""
    if len(parts) == 1:
        return parts[0]
    padded = [*parts, parts[0]] if len(parts) % 2 else parts
    lanes = parts[0].lanes
    pairs = [
        shuffle(a, b, range(2 * lanes)) for a, b in zip(padded[::2], padded[1::2], strict=True)
    ]
    return joined(pairs).part(0, lanes * len(parts))


def shuffle(a: Vec, b: Vec, picks: Sequence[int]) -> Vec:
    """The lanes at `picks` of `a` followed by `b`."""
    mask = constant(list(picks), INT32)
    return Vec(builder().shuffle_vector(a.value, b.value, mask.value), a.dtype, len(picks))


def first_lanes(count: Vec, lanes: int) -> Vec:
    """A mask of the lanes below `count`."""
    return constant(list(range(lanes)), INT32) < where(count < lanes, count, lanes).astype(INT32)


@dataclass(frozen=True)
class Pointer:
    """The address of values of one dtype. Nothing needs to be aligned, except by `stream`."""

    value: Any
    dtype: np.dtype

    def __add__(self, items: "Vec | int") -> "Pointer":
        index = items.astype(INT64) if isinstance(items, Vec) else constant(items, INT64)
        moved = builder().gep(self._as(llvm_type(self.dtype)), [index.value])
        return Pointer(builder().bitcast(moved, ADDRESS), self.dtype)

    def __getitem__(self, index: "Vec | int") -> Any:
        return (self + index).load()

    def __setitem__(self, index: "Vec | int", item: Operand) -> None:
        (self + index).store(item if isinstance(item, Vec) else constant(item, self.dtype))

    def holding(self, value: Any) -> "Pointer":
        return Pointer(value, self.dtype)

    @property
    def address(self) -> Vec:
        return Vec(builder().ptrtoint(self.value, llvm_type(INT64)), INT64)

    def _as(self, pointee: Any) -> Any:
        return builder().bitcast(self.value, pointee.as_pointer())

    def view(self, dtype: np.dtype) -> "Pointer":
        return Pointer(self.value, dtype)

    def load(self, lanes: int = 1, mask: Vec | None = None) -> Vec:
        """`lanes` values. Lanes outside `mask` are zero, and their memory is not touched."""
        zeros = constant(0, self.dtype, lanes)
        source = self._as(zeros.value.type)
        if mask is None:
            return zeros.holding(builder().load(source, align=1))
        name = f"llvm.masked.load.{zeros.suffix}.p0"
        arguments = source, _I32(1), mask.value, zeros.value
        return zeros.holding(call_function(name, zeros.value.type, *arguments))

    def store(self, vector: Vec, mask: Vec | None = None) -> None:
        vector = vector.astype(self.dtype)
        destination = self._as(vector.value.type)
        if mask is None:
            builder().store(vector.value, destination, align=1)
        else:
            name = f"llvm.masked.store.{vector.suffix}.p0"
            call_function(name, ir.VoidType(), vector.value, destination, _I32(1), mask.value)

    def store_first(self, vector: Vec, count: Vec) -> None:
        """The first `count` lanes, fewer than all. Some processors are slow at masked stores."""
        if vector.lanes > 1:
            low, high = vector.halves()
            takes_low = count & low.lanes
            with builder().if_then(takes_low.differs(0).value):
                self.store(low)
            (self + takes_low).store_first(where(takes_low.differs(0), high, low), count)

    def stream(self, vector: Vec) -> None:
        """Store past the caches, at an address aligned to the vector or to a cache line."""
        alignment = min(64, vector.lanes * self.dtype.itemsize)
        store = builder().store(vector.value, self._as(vector.value.type), align=alignment)
        store.set_metadata("nontemporal", builder().module.add_metadata([_I32(1)]))

    def hidden(self) -> "Pointer":
        """The same address, which LLVM cannot relate to any other. It costs no instruction."""
        signature = ir.FunctionType(ADDRESS, [ADDRESS])
        return self.holding(builder().asm(signature, "", "=r,0", [self.value], False))

    def prefetch(self) -> None:
        call_function("llvm.prefetch.p0", ir.VoidType(), self.value, _I32(0), _I32(3), _I32(1))


def pointer_at(address: Vec, dtype: np.dtype) -> Pointer:
    return Pointer(builder().inttoptr(address.value, ADDRESS), dtype)
