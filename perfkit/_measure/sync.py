"""Waiting for work that a kernel only started: JAX, CUDA tensors, CuPy."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import methodcaller
from typing import Any

from perfkit._measure.copies import ATOMS, is_tensor, library_of

Wait = Callable[[Any], object]

_DEEPEST = 6


def user_wait(sync: Callable[..., object]) -> Wait:
    """`sync` as a function of the result, which it is given only if it asks for an argument.

    The optional argument of `torch.cuda.synchronize` is a device, not a result.
    """
    try:
        parameters = inspect.signature(sync).parameters.values()
    except (TypeError, ValueError):
        return sync
    if any(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in parameters):
        return sync
    return lambda _: sync()


def detect_wait(returned: object, arguments: object = ()) -> Wait | None:
    """What must be called on a result like this one to finish it; None if nothing must."""
    # A kernel may write into an argument on a device and return nothing.
    devices = {str(getattr(x, "device", "")): x for x in _leaves((returned, arguments)) if _gpu(x)}
    waits: list[Wait] = [partial(_drain, _device_sync(array)) for array in devices.values()]
    if hasattr(type(returned), "block_until_ready"):
        waits.append(methodcaller("block_until_ready"))
    elif any(hasattr(type(leaf), "block_until_ready") for leaf in _leaves(returned)):
        waits.append(_block_on_leaves)
    if len(waits) > 1:
        return lambda result: [wait(result) for wait in waits]
    return waits[0] if waits else None


def finish(value: object) -> None:
    if wait := detect_wait(value):
        wait(value)


def refuse_coroutine(returned: object) -> None:
    """Calling an `async def` runs none of it, so the time would be the same for any code."""
    if inspect.iscoroutine(returned):
        returned.close()
        raise TypeError(
            "the kernel returns a coroutine, which nothing runs; pass sync=asyncio.run, "
            "or a loop's run_until_complete"
        )


def is_promise(returned: object) -> bool:
    """Whether it stands for work that may not be done: a future, or a lazy Dask collection."""
    return any(hasattr(type(returned), name) for name in ("add_done_callback", "__dask_graph__"))


def _gpu(value: Any) -> bool:
    if library_of(value) == "cupy":
        return hasattr(value, "device")
    return is_tensor(value) and value.device.type in ("cuda", "mps", "xpu")


def _device_sync(array: Any) -> Callable[[], object]:
    if hasattr(array.device, "synchronize"):
        return partial(array.device.synchronize)
    synchronize = getattr(sys.modules["torch"], array.device.type).synchronize
    return (
        partial(synchronize) if array.device.type == "mps" else partial(synchronize, array.device)
    )


def _drain(synchronize: Callable[[], object], _: object) -> None:
    synchronize()


def _block_on_leaves(result: object) -> None:
    for leaf in _leaves(result):
        if hasattr(type(leaf), "block_until_ready"):
            leaf.block_until_ready()


def _leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if not isinstance(value, list | tuple):
        yield value
    elif depth < _DEEPEST and not ATOMS.issuperset(map(type, value)):
        for item in value:
            yield from _leaves(item, depth + 1)
