"""Waiting for work that a kernel only started: in JAX, or on a GPU."""

import sys
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

from perfkit._machine.functions import plain_signature
from perfkit._measure.arguments.contents import objects_in
from perfkit._measure.checks.unfinished import harmless
from perfkit._measure.timing.devices import Synchronize, devices_of, started_devices

Wait = Callable[[Any], object]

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


class HiddenWork:
    """Made before a call, to find the work that it starts, even on arrays that it keeps."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.waited_ns = 0.0  # for the call's work, while looking for it
        for synchronize in started_devices().values():
            synchronize()  # so that what is queued afterwards is the kernel's own
        self._jax_arrays = {id(array): array for array in _jax_arrays()}

    def wait_for(self, returned: object, arguments: object) -> Wait | None:
        """What must be called on a result like this one to finish it; None if nothing must."""
        held = list(objects_in(returned))
        # A kernel may write into an argument on a device and return nothing.
        devices = devices_of([*held, *objects_in(arguments)])
        others = [each for name, each in started_devices().items() if name not in devices]
        # A wait costs microseconds, which a kernel that computes on the host must not pay. One
        # busy device speaks for all, since the others can finish while it is waited for.
        if returned is not None and not any(map(self._was_busy, others)):
            others = []
        if set(map(id, _jax_arrays())).difference(self._jax_arrays, map(id, held)):
            others.append(_block_on_jax)
        return _wait(held, [*devices.values(), *others])

    def _was_busy(self, synchronize: Synchronize) -> bool:
        readings = [self._clock()]
        for _ in range(2):
            synchronize()
            readings.append(self._clock())
        self.waited_ns += readings[1] - readings[0]
        return readings[1] - readings[0] > 2 * (readings[2] - readings[1]) + _QUEUED_NS


def in_turn(waits: list[Wait]) -> Wait | None:
    if len(waits) > 1:
        return lambda result: [wait(result) for wait in waits]
    return waits[0] if waits else None


def finish(value: object) -> bool:
    """Returns whether there was anything to wait for."""
    held = list(objects_in(value))
    if wait := _wait(held, list(devices_of(held).values())):
        wait(value)
    return wait is not None


def _wait(held: list[Any], devices: list[Synchronize]) -> Wait | None:
    """`held` begins with the result itself."""
    waits: list[Wait] = [partial(_drain, synchronize) for synchronize in devices]
    if _can_block(held[0]):
        waits.append(methodcaller("block_until_ready"))
    elif any(map(_can_block, held)):
        waits.append(_block_on_contents)
    return in_turn(waits)


@harmless
def _can_block(value: Any) -> bool:
    """A JAX array that was donated to a later call raises if it is waited for."""
    kind = type(value)
    if not hasattr(kind, "block_until_ready"):
        return False
    return not (hasattr(kind, "is_deleted") and value.is_deleted())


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
