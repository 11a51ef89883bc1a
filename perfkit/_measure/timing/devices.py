"""The GPUs of PyTorch, CuPy and Numba, each by a name such as "cuda:1", with how to wait for it."""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from perfkit._measure.arguments.copies import is_tensor, library_of

Synchronize = Callable[[], object]
_Found = Iterator[tuple[str, Synchronize]]


def devices_of(values: Iterable[Any]) -> dict[str, Synchronize]:
    """Those that hold any of these values."""
    found = {}
    for value in values:
        with suppress(Exception):  # what cannot say where it is counts as being on the host
            if library_of(value) in ("cupy", "cupyx"):
                found[f"cuda:{value.device.id}"] = value.device.synchronize
            elif is_tensor(value) and (kind := value.device.type) in ("cuda", "mps", "xpu"):
                wait, index = getattr(sys.modules["torch"], kind).synchronize, value.device.index
                found[f"{kind}:{index}"] = wait if kind == "mps" else partial(wait, index)
    return found


def started_devices() -> dict[str, Synchronize]:
    """Only those that the program has started: asking must not start one."""
    found: dict[str, Synchronize] = {}
    for name, ask in _LIBRARIES.items():
        if library := sys.modules.get(name):
            with suppress(Exception):  # as CuPy raises until the driver is started
                found.update(ask(library))
    return found


def _of_torch(torch: Any) -> _Found:
    if torch.cuda.is_initialized():
        for index in filter(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())):
            yield f"cuda:{index}", partial(torch.cuda.synchronize, index)
    if hasattr(torch, "xpu") and torch.xpu.is_initialized():
        for index in filter(torch.xpu.memory_reserved, range(torch.xpu.device_count())):
            yield f"xpu:{index}", partial(torch.xpu.synchronize, index)
    # `torch.mps.is_available` is newer than this spelling.
    if torch.backends.mps.is_available() and torch.mps.current_allocated_memory():
        yield "mps:0", torch.mps.synchronize


def _of_cupy(cupy: Any) -> _Found:
    """By contexts, since a memory pool knows nothing of other allocators."""
    if cupy.cuda.driver.ctxGetCurrent():
        current = cupy.cuda.runtime.getDevice()
        for index in range(cupy.cuda.runtime.getDeviceCount()):
            if index == current or _has_context(index):
                yield f"cuda:{index}", cupy.cuda.Device(index).synchronize


def _has_context(index: int) -> bool:
    """CuPy can ask this of another device only by starting it."""
    flags, is_active = ctypes.c_uint(), ctypes.c_int()
    if driver := _cuda_driver():
        driver.cuDevicePrimaryCtxGetState(index, ctypes.pointer(flags), ctypes.pointer(is_active))
    return bool(is_active.value)


@cache
def _cuda_driver() -> Any:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _of_numba(module: Any) -> _Found:
    """`numba.cuda.gpus` would start the driver. The numba-cuda package has the same modules."""
    for index, device in module.driver.devices.items():
        if device.primary_context is not None:
            yield f"cuda:{index}", partial(_synchronize_in, device.primary_context)


def _synchronize_in(context: Any) -> None:
    context.push()  # `synchronize` waits for whichever context is current
    try:
        context.synchronize()
    finally:
        context.pop()


# Libraries share a device's context, so the last one's wait serves them all.
_LIBRARIES = {"numba.cuda.cudadrv.driver": _of_numba, "cupy": _of_cupy, "torch": _of_torch}
