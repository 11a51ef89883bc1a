"""What perfkit knows about one operation. Dispatch, tests, studies and widgets all read this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from perfkit._backends import Backend
from perfkit._rules.heuristics import Cost

FLOATS = ("float32", "float64")
OWN = ("serial", "parallel")


@dataclass(frozen=True, eq=False)
class Operation:
    name: str  # also the name of its rules
    function: Callable[..., Any]  # the public function
    cost: Cost
    inputs: Callable[[int, np.dtype, np.random.Generator], tuple[Any, ...]]  # for a size
    reference: Callable[..., Any]  # the plain definition, to run in higher precision
    tolerance: float  # in units of the dtype's epsilon, relative to the terms' magnitudes
    backends: Mapping[str, Backend]
    sizes: tuple[int, int]  # the range in which its thresholds can lie
    dtypes: tuple[str, ...] = FLOATS  # those with kernels of perfkit's own
    work: Callable[[int], int] = lambda size: size
    unit: str = "elements"
    size_name: str = "elements"
    takes_out: bool = True  # whether a hot loop would pass it an output to reuse
    updates_inputs: bool = False
    fallback: str = "numpy"  # the implementation for what perfkit has no kernel for
    own_only: bool = False  # rules may not choose another library, which would change the bits
    customary: Mapping[str, int] = field(default_factory=dict)  # fixed thresholds in use elsewhere
    # Block sizes that a rule may set, none of which changes the bits.
    blocks: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def implementations(self) -> tuple[str, ...]:
        return (*OWN, *self.backends)

    def takes(self, impl: str, parameter: str, value: Any) -> bool:
        if impl not in OWN or type(value) is not int:
            return False
        if parameter == "threads":
            return impl == "parallel" and value >= 2
        return value in self.blocks.get(parameter, ())

    def installed(self) -> tuple[str, ...]:
        return (*OWN, *(name for name, backend in self.backends.items() if not backend.missing()))


class Call(NamedTuple):
    """One call, validated but not run: all that the choice of implementation depends on."""

    operation: Operation
    dtype: str
    work: int
    arguments: tuple[Any, ...]  # as a backend takes them
    unsupported: str | None = None  # why this call is left to the fallback
    slower: str = ""  # why it is, unless `impl` asks for perfkit's kernel
    own_only: bool = False  # whether the backends are so slow at it that no rule may choose one


class Member(NamedTuple):
    """A registry entry. `prepare` takes the public function's arguments, and computes nothing."""

    operation: Operation
    prepare: Callable[..., Call]


ELEMENT_THRESHOLDS = {"numexpr": 2_048, "PyTorch": 32_768, "50,000": 50_000, "65,536": 65_536}


def random_array(shape: Any, dtype: np.dtype, rng: np.random.Generator) -> Any:
    if dtype.kind in "iu":
        return rng.integers(1, 100, shape, dtype=dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "c":
        real, imag = (random_array(shape, np.finfo(dtype).dtype, rng) for _ in range(2))
        return real + 1j * imag
    values: Any = rng.random(shape, dtype=np.float64 if dtype == np.float64 else np.float32)
    values -= 0.5
    values *= 4
    return values.astype(dtype, copy=False)
