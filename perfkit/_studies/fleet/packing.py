"""Pickling a call for another machine."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle

from perfkit._studies.catalog import study
from perfkit._studies.fleet import child, station

cloudpickle.register_pickle_by_value(child)
cloudpickle.register_pickle_by_value(station)


def packed(call: Callable[[], Any]) -> bytes:
    """The request that makes a host's fresh process run `call`."""
    try:
        pickled = cloudpickle.dumps(call)
    except Exception as error:
        raise TypeError(
            f"fleet cannot send the kernels or setup to the hosts: {error}. Put them in a module "
            "that the hosts can import"
        ) from error
    return bytes(cloudpickle.dumps(partial(child.main, pickled)))


def run_study(name: str, /, **overrides: Any) -> Any:
    return study(name).run(**overrides)
