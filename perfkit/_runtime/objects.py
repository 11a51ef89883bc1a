"""Making and reading Python objects in jitted code, for entries that Python calls as builtins.

An object is its address here. Each maker returns a new reference, or 0 with an exception set,
which is also what a builtin has to return.
"""

import ctypes
from types import SimpleNamespace

import numpy as np

from perfkit._runtime.native import c_function
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import FLOAT64

C_ORDER, F_ORDER = 0, 1
_NEW_LIKE_ARRAY = 277  # a place in NumPy's table of C functions, which is part of its ABI


def _numpy_functions() -> SimpleNamespace:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    table = ctypes.cast(address, ctypes.POINTER(ctypes.c_void_p))
    return SimpleNamespace(PyArray_NewLikeArray=table[_NEW_LIKE_ARRAY])


new_array_like = c_function("PyArray_NewLikeArray", _numpy_functions())
"""`(array, order, 0, 0)` gives an empty array of the same shape and dtype."""

new_bytes = c_function("PyBytes_FromStringAndSize")
new_reference = c_function("Py_NewRef")

float_in = traced(lambda number: (number + object.__basicsize__ // 8).view(FLOAT64).load())
integer_in = c_function("PyLong_AsLongLongAndOverflow")
"""`(number, flag)` gives an int's value, or sets the C int at `flag` if that is too large."""
