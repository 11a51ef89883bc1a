"""Pickling a call for another machine."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle

from perfkit._ops.operation import Operation
from perfkit._ops.registry import find_operation
from perfkit._studies.catalog import study
from perfkit._studies.fleet import child, station

cloudpickle.register_pickle_by_value(child)
cloudpickle.register_pickle_by_value(station)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Operation):  # each host has its own, compiled for its processor
            return find_operation, (value.name,)
        return super().reducer_override(value)


def packed(call: Callable[[], Any]) -> bytes:
    """The request that makes a host's fresh process run `call`."""
    file = io.BytesIO()
    try:
        _Pickler(file).dump(call)
    except Exception as error:
        raise TypeError(
            f"fleet cannot send the kernels or setup to the hosts: {error}. Put them in a module "
            "that the hosts can import; for one of perfkit's studies, pass its name"
        ) from error
    return bytes(cloudpickle.dumps(partial(child.main, file.getvalue())))


def run_study(name: str, /, **overrides: Any) -> Any:
    return study(name).run(**overrides)
