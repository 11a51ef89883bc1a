"""Numba's compiler, cut down to what kernels use, since users wait for it.

Kernels hold only numbers, tuples, vectors and pointers. So Numba's support for arrays, strings and
containers is never loaded, and the passes that serve it are left out. A helper stays plain IR,
which is optimised once, inside the entry that links it in.

So a variable in a kernel keeps one type, and one that changes cannot start as a global constant.
Only a tuple whose items have one type can be indexed. Numba refuses anything else as it compiles.
"""

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from numba.core import typed_passes, types, typing, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager
from numba.core.cpu import CPUContext, CPUTargetOptions
from numba.core.dispatcher import Dispatcher
from numba.core.typing import builtins, collections, templates

_OPTIONS = {
    **dict.fromkeys(["nopython", "no_rewrites", "no_cpython_wrapper", "no_cfunc_wrapper"], True),
    "error_model": "numpy",
    "_nrt": False,
}
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    typed_passes.NopythonTypeInference,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Context(CPUContext):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        for name in ("builtins", "iterators", "numbers", "rangeobj", "tupleobj"):
            import_module(f"numba.cpython.{name}")
        self.install_registry(import_module("numba.cpython.mathimpl").registry)

    def post_lowering(self, module: Any, library: Any) -> None:
        """Numba would link in its memory manager here."""


def _python_operators() -> Any:
    """Numba's types for operators and built-in functions, less what others have added to them."""

    modules = builtins.__name__, collections.__name__

    def is_basic(template: Any) -> bool:
        return any(base.__module__ in modules for base in template.__mro__)

    everything, kept = templates.builtin_registry, templates.Registry()
    kept.functions += filter(is_basic, everything.functions)
    for value, kind in everything.globals:
        if isinstance(kind, types.Function) and all(map(is_basic, kind.templates)):
            kept.register_global(value, kind)
    return kept


declarations = _python_operators()
before_compiling: list[Callable[[], None]] = []


class _TypingContext(typing.Context):  # type: ignore[misc]
    def refresh(self) -> None:
        for declare in before_compiling:
            declare()
        self.install_registry(declarations)


context = _Context(_TypingContext())


class _HelperCode(JITCodeLibrary):  # type: ignore[misc]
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


class _Compiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = PassManager("perfkit")
        for each in _PASSES:
            pipeline.add_pass(each)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperCode(context.codegen(), function.__qualname__)
        return super().compile_extra(function)


class Compiled(Dispatcher):  # type: ignore[misc]
    targetdescr = SimpleNamespace(
        options=CPUTargetOptions, target_context=context, typing_context=context.typing_context
    )

    def __init__(self, function: Any, is_inlined: bool) -> None:
        options = {**_OPTIONS, "forceinline": is_inlined}
        super().__init__(function, targetoptions=options, pipeline_class=_Compiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Otherwise every constant argument compiles a copy of its own.
        return super().get_call_template([types.unliteral(kind) for kind in args], kws)
