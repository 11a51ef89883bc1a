"""What runs inside Dask's scheduler. It is sent by value, since that may have no perfkit.

A measurement is not a task, so the cluster looks idle, and might shrink or close.
"""

from __future__ import annotations  # cloudpickle does not send the names that a class body uses

import asyncio
from typing import Any


def hold(name: str, owner: str, most_s: float, dask_scheduler: Any) -> list[str]:
    """The workers, which are kept until `release`, the client `owner` leaves, or `most_s` pass."""
    from distributed import SchedulerPlugin, Status

    staying = (Status.running, Status.paused)
    held = {address for address, each in dask_scheduler.workers.items() if each.status in staying}
    timer = asyncio.get_running_loop().call_later(most_s, release, name, dask_scheduler)

    async def stay_open() -> None:
        while dask_scheduler.idle_timeout:
            dask_scheduler.idle_since = None
            await asyncio.sleep(dask_scheduler.idle_timeout / 4)

    class Hold(SchedulerPlugin):  # type: ignore[misc]
        pending = timer, asyncio.create_task(stay_open())

        def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
            return [each for each in workers if each.address not in held]

        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == owner:
                release(name, scheduler)

    dask_scheduler.add_plugin(Hold(), name=name)
    return sorted(held)


def release(name: str, dask_scheduler: Any) -> None:
    if name in dask_scheduler.plugins:
        for each in dask_scheduler.plugins[name].pending:
            each.cancel()
        dask_scheduler.remove_plugin(name)
