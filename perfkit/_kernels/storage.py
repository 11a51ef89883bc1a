"""How a dtype lies in memory, and the dtype that it is computed in. Dtypes go by name here."""

import numpy as np

from perfkit._runtime.vectors import Pointer, Vec


def stored_as(name: str) -> np.dtype:
    return np.dtype(name)


def computed_as(name: str) -> np.dtype:
    return np.dtype(name)


def load(source: Pointer, name: str, lanes: int = 1, mask: Vec | None = None) -> Vec:
    return widen(source.load(lanes, mask), name)


def widen(stored: Vec, name: str) -> Vec:
    return stored


def narrow(value: Vec, name: str) -> Vec:
    """`value` as it is stored."""
    return value.astype(stored_as(name))
