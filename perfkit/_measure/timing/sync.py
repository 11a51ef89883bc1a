"""Waiting for work that a kernel only started: JAX, PyTorch on a GPU, CuPy."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any

from perfkit._machine.functions import plain_signature
from perfkit._measure.arguments.contents import objects_in
from perfkit._measure.arguments.copies import is_tensor, library_of

Wait = Callable[[Any], object]
Synchronize = Callable[[], object]

# A device had work queued if waiting for it took this much longer than waiting for an idle one.
_QUEUED_NS = 10_000


def user_wait(sync: Callable[..., object]) -> Wait:
    """`sync` as a function of the result, which it is given only if it asks for an argument.

    The optional argument of `torch.cuda.synchronize` is a device, but that of `list` is not.
    """
    try:
        parameters = plain_signature(sync).parameters.values()
    except (TypeError, ValueError):
        return sync
    needs_one = any(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in parameters)
    if needs_one or isinstance(sync, type):
        return sync
    return lambda _: sync()


def detect_wait(returned: object, arguments: object = ()) -> Wait | None:
    """What must be called on a result like this one to finish it; None if nothing must."""
    held = list(objects_in(returned))
    # A kernel may write into an argument on a device and return nothing.
    arrays = filter(_is_on_gpu, [*held, *objects_in(arguments)])
    devices = {str(array.device): array for array in arrays}
    waits: list[Wait] = [partial(_drain, _device_sync(array)) for array in devices.values()]
    if _can_block(returned):
        waits.append(methodcaller("block_until_ready"))
    elif any(map(_can_block, held)):
        waits.append(_block_on_contents)
    return in_turn(waits)


class HiddenWork:
    """Finds work that one call starts on arrays that it neither takes nor returns."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        for synchronize in _devices_in_use():
            synchronize()  # so that what is queued afterwards is the kernel's own
        self._jax_arrays = {id(array): array for array in _jax_arrays()}

    def wait_for(self, returned: object) -> Wait | None:
        # A wait costs microseconds, which a kernel that computes on the host must not pay.
        busy = [each for each in _devices_in_use() if returned is None or self._was_busy(each)]
        if any(id(array) not in self._jax_arrays for array in _jax_arrays()):
            busy.append(_block_on_jax)
        return in_turn([partial(_drain, synchronize) for synchronize in busy])

    def _was_busy(self, synchronize: Synchronize) -> bool:
        readings = [self._clock()]
        for _ in range(2):
            synchronize()
            readings.append(self._clock())
        return readings[1] - readings[0] > 2 * (readings[2] - readings[1]) + _QUEUED_NS


def in_turn(waits: list[Wait]) -> Wait | None:
    if len(waits) > 1:
        return lambda result: [wait(result) for wait in waits]
    return waits[0] if waits else None


def finish(value: object) -> bool:
    """Returns whether there was anything to wait for."""
    if wait := detect_wait(value):
        wait(value)
    return wait is not None


def _can_block(value: object) -> bool:
    return hasattr(type(value), "block_until_ready")


def _is_on_gpu(value: Any) -> bool:
    if library_of(value) in ("cupy", "cupyx"):
        return hasattr(getattr(value, "device", None), "synchronize")
    return is_tensor(value) and value.device.type in ("cuda", "mps", "xpu")


def _device_sync(array: Any) -> Synchronize:
    if hasattr(array.device, "synchronize"):
        return partial(array.device.synchronize)
    synchronize = getattr(sys.modules["torch"], array.device.type).synchronize
    return (
        partial(synchronize) if array.device.type == "mps" else partial(synchronize, array.device)
    )


def _devices_in_use() -> Iterator[Synchronize]:
    """Only those that the program has started: asking must not start one."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    for backend in (getattr(torch, name, None) for name in ("cuda", "xpu")):
        if backend and getattr(backend, "is_initialized", bool)():
            yield backend.synchronize
    # `torch.mps.is_available` is newer than this spelling.
    mps = getattr(getattr(torch, "backends", None), "mps", None)
    if torch and mps and mps.is_available() and torch.mps.current_allocated_memory():
        yield torch.mps.synchronize
    if cupy and cupy.get_default_memory_pool().total_bytes():
        yield cupy.cuda.runtime.deviceSynchronize


def _jax_arrays() -> list[Any]:
    bridge = sys.modules.get("jax._src.xla_bridge")
    is_started = getattr(bridge, "backends_are_initialized", bool)()
    return list(sys.modules["jax"].live_arrays()) if is_started else []


def _block_on_jax() -> None:
    for array in sys.modules["jax"].live_arrays():
        array.block_until_ready()


def _drain(synchronize: Synchronize, _: object) -> None:
    synchronize()


def _block_on_contents(result: object) -> None:
    for each in filter(_can_block, objects_in(result)):
        each.block_until_ready()
