"""Object code in this process's memory, where it stays for ever."""

import ctypes
from functools import cache
from typing import Any

from llvmlite import binding

from perfkit._machine.locks import held_across_fork
from perfkit._runtime import target
from perfkit._runtime.symbols import missing_from_process

LLVM_LOCK = binding.ffi.lib._lock._lock
held_across_fork.append(LLVM_LOCK)


def named(name: str, library: Any = ctypes.pythonapi) -> str:
    """The symbol by which cached code finds a C function again."""
    binding.add_symbol(
        f"perfkit_{name}", ctypes.cast(getattr(library, name), ctypes.c_void_p).value
    )
    return f"perfkit_{name}"


PYTHON_FUNCTIONS = {
    name: named(name)
    for name in (
        *("PyLong_AsLongLong", "PyLong_FromLongLong", "PyFloat_AsDouble", "PyFloat_FromDouble"),
        *("PyErr_BadArgument", "PyErr_Occurred", "Py_XNewRef"),
    )
}


@cache
def _engine() -> Any:
    machine, empty = target.new_machine(), binding.parse_assembly("")
    empty.triple = machine.triple
    engine = binding.create_mcjit_compiler(empty, machine)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # workers run on as Python shuts down
    return engine


def missing_for(code: bytes) -> list[str]:
    with LLVM_LOCK:
        _engine()  # which makes LLVM search this process
        return missing_from_process(code)


def linked(name: str, code: bytes) -> tuple[int, int]:
    """The addresses of an entry for C and for Python. Nothing may be missing for it."""
    with LLVM_LOCK:
        engine = _engine()
        if not engine.get_function_address(name):  # another thread may have been quicker
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
        return engine.get_function_address(name), engine.get_function_address(f"{name}_python")
