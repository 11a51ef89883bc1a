"""In a side's worker: making inputs alike on both sides, and handing values to the other side."""

import io
import pickle
import random
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from perfkit._measure.arguments.copies import library_of
from perfkit._measure.checks.equality import difference

_MOST_INPUT_BYTES = 256 << 20  # they are sent again to every pair
_PROTOCOL = 4  # 5 names a function that NumPy 1 keeps elsewhere


def seed() -> None:
    """Also the generators that NumPy makes from now on without being given a seed."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002 (benchmarks use it)
    vars(np.random.bit_generator)["randbits"] = random.Random(0).getrandbits
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


class _LimitedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_INPUT_BYTES:
            raise ValueError("it is too large")
        return super().write(data)


class _PlainPickler(pickle.Pickler):
    """An object of the code under test must be built by that code, which may be what changed."""

    def reducer_override(self, value: Any) -> Any:
        if library_of(value) != "numpy" and library_of(value) not in sys.stdlib_module_names:
            raise TypeError("it is not plain data")
        return NotImplemented


def pickled(value: object) -> bytes:
    return pickle.dumps(value, _PROTOCOL)


def plain_arguments(arguments: Sequence[Any]) -> dict[int, bytes]:
    found = {}
    for place, argument in enumerate(arguments):
        with suppress(Exception):
            _PlainPickler(buffer := _LimitedBuffer(), _PROTOCOL).dump(argument)
            found[place] = buffer.getvalue()
    return found


def differing(theirs: dict[int, bytes], arguments: Sequence[Any]) -> list[int]:
    """The places at which both sides have plain data, and not the same."""
    own, places = plain_arguments(arguments), []
    for place in own.keys() & theirs.keys():
        with suppress(Exception):  # what cannot be read here cannot be used here
            if own[place] != theirs[place] and difference(
                pickle.loads(theirs[place]), arguments[place]
            ):
                places.append(place)
    return places
