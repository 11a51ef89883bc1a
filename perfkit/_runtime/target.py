"""The processor that kernels are compiled for: the host, unless `NUMBA_CPU_NAME` names another."""

import os
from typing import Any

import numpy as np
from llvmlite import binding


def _identity() -> tuple[str, str, str]:
    if os.environ.keys().isdisjoint(["NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX"]):
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot ask every system
            features = ""
        return binding.get_process_triple(), binding.get_host_cpu_name(), features
    from numba.core.codegen import JITCPUCodegen

    found: tuple[str, str, str] = JITCPUCodegen("perfkit").magic_tuple()
    return found


IDENTITY = _triple, _cpu, _flags = _identity()
_FEATURES = frozenset(flag[1:] for flag in _flags.split(",") if flag.startswith("+"))

IS_X86 = _triple.startswith("x86_64")
IS_ARM = _triple.startswith(("aarch64", "arm64"))

VECTOR_BYTES = 64 if "avx512f" in _FEATURES else 32 if "avx" in _FEATURES else 16
VECTOR_REGISTERS = 32 if IS_ARM or "avx512f" in _FEATURES else 16
MASKS_LOADS = "avx" in _FEATURES  # in one instruction
CONVERTS_FLOAT16 = IS_ARM or "f16c" in _FEATURES
# Only on AMD, which alone has SSE4a, is that faster than multiplying in float32.
MULTIPLIES_BFLOAT16 = {"avx512bf16", "sse4a"} <= _FEATURES
CACHE_LINE = 64


def lanes_of(dtype: np.dtype) -> int:
    """How many values of `dtype` one register holds."""
    return VECTOR_BYTES // dtype.itemsize


def new_machine() -> Any:
    """LLVM's description of it, for code that is linked into this process."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    relocation = "static" if IS_X86 else "pic" if _triple.startswith("p") else "default"
    return binding.Target.from_triple(_triple).create_target_machine(
        _cpu, _flags, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )
