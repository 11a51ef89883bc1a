"""How Numba compiles a helper: to plain IR, which its callers link in.

By default each function is optimised and turned into machine code, and then again inside every
caller. Leaving all that to the entry makes a first call about three times shorter.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _PlainIR(JITCodeLibrary):  # type: ignore[misc]
    # Numba asks for an address and sets an environment, although nothing runs from here.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _PlainIR(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class Helper(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, targetoptions: dict[str, object]) -> None:
        options = {**targetoptions, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_HelperCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Otherwise every constant argument compiles a copy of its own.
        return super().get_call_template([types.unliteral(kind) for kind in args], kws)

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.py_func.__name__} can only be called from compiled code")
