"""The client's side: find the hosts, and have one worker of each make a call.

Everything goes through `Client.run`, which addresses one worker. There is no task that Dask could
steal, retry or move to another host.
"""

import platform
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

from perfkit._fleet import on_scheduler, on_worker
from perfkit._fleet.packing import packed
from perfkit._machine.functions import pickled
from perfkit._machine.progress import drawn_progress
from perfkit._measure.workers.worker import unpacked

SILENCE_S = 60.0
_POLL_S = 2.0
_FAREWELL_S = 5.0


class HostLostError(RuntimeError):
    """A host gave no answer, as opposed to an error that its measurement raised."""


def on_each_host(
    client: Any,
    host_of: Callable[[Any], str] | None,
    call: Callable[[], Any],
    limit_s: float,
    show_progress: bool,
) -> tuple[dict[str, Any], dict[str, BaseException]]:
    """What `call` returned on each host, and why the others have nothing."""
    requests, naming = packed(call), pickled(host_of)
    stop = threading.Event()
    # A host may wait for its turn, and then take as long again over each request.
    most_s = (1 + len(requests)) * (limit_s + SILENCE_S)
    with _held_workers(client, most_s) as addresses, ThreadPoolExecutor(len(addresses)) as pool:
        asked = {a: pool.submit(_host_of, client, a, naming) for a in addresses}
        names, unnamed = _sorted_out(asked)
        visits = {}
        try:
            for host in sorted(set(names.values())):
                workers = [address for address in names if names[address] == host]
                visits[host] = pool.submit(_visit, client, host, workers, requests, limit_s, stop)
            with suppress(KeyboardInterrupt):
                _wait_for(visits.values(), show_progress)
        finally:
            stop.set()
    values, errors = _sorted_out(visits)
    return values, errors | unnamed


@contextmanager
def _held_workers(client: Any, most_s: float) -> Iterator[list[str]]:
    """The workers' addresses. Meanwhile, a cluster that scales by itself retires none of them."""
    if fault := _other_python(client.run_on_scheduler(platform.python_version)):
        raise RuntimeError(f"the Dask scheduler {fault}")
    name = f"perfkit-fleet-{uuid.uuid4().hex}"
    try:
        addresses = client.run_on_scheduler(on_scheduler.hold, name, client.id, most_s)
        if not addresses:
            raise RuntimeError(
                "the Dask cluster has no workers; call client.wait_for_workers(n) first, "
                "after cluster.adapt(minimum=n) if it scales by itself"
            )
        yield addresses
    finally:
        with suppress(Exception):  # a scheduler that misses this lets go by itself
            client.run_on_scheduler(on_scheduler.release, name, callback_timeout=_FAREWELL_S)


def _other_python(version: str) -> str:
    """Functions travel as bytecode, which crashes another release; `platform`'s go by name."""
    own = platform.python_version()
    is_same = version.split(".")[:2] == own.split(".")[:2]
    return "" if is_same else f"runs Python {version} and the client {own}; they must agree"


def _host_of(client: Any, address: str, naming: bytes) -> Any:
    if fault := _other_python(_ask(client, address, platform.python_version)):
        raise HostLostError(f"worker {address} {fault}")
    return _ask(client, address, on_worker.host_name, naming)


def _wait_for(visits: Iterable[Future[Any]], show_progress: bool) -> None:
    every = list(visits)
    with drawn_progress(show_progress) as draw:
        while left := wait(every, timeout=1).not_done:
            done = len(every) - len(left)
            draw(done / len(every), f"{done} of {len(every)} hosts done")


def _sorted_out(
    futures: dict[str, Future[Any]],
) -> tuple[dict[str, Any], dict[str, BaseException]]:
    errors = {key: error for key, each in futures.items() if (error := each.exception())}
    return {key: each.result() for key, each in futures.items() if key not in errors}, errors


def _visit(
    client: Any,
    host: str,
    workers: list[str],
    requests: list[bytes],
    limit_s: float,
    stop: threading.Event,
) -> Any:
    # Always the first worker, so that calls meet at one lock even where workers share no files.
    token, measurer, present = uuid.uuid4().hex, workers[0], []
    try:
        for address in workers:
            try:
                _ask(client, address, on_worker.pause_profilers, token, 2 * limit_s + SILENCE_S)
                present.append(address)
            except HostLostError:
                if address == measurer:
                    raise
        _ask(client, measurer, on_worker.start, token, host, requests, limit_s)
        status = "running"
        while status == "running":
            if stop.is_set():
                raise HostLostError("the call was interrupted before it finished")
            status, content = _ask(client, measurer, on_worker.poll, token, _POLL_S, SILENCE_S)
    finally:
        with suppress(Exception):  # a worker that misses this lets go by itself
            alive = [address for address in client.nthreads() if address in present]
            if alive:
                options = {"on_error": "ignore", "callback_timeout": _FAREWELL_S}
                client.run(on_worker.leave, token, workers=alive, **options)
    if status == "lost":
        raise HostLostError(content)
    return unpacked(content)


def _ask(client: Any, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
    from distributed.comm import CommClosedError

    try:
        answers = client.run(function, *arguments, workers=[address], callback_timeout=SILENCE_S)
    except TimeoutError:
        raise HostLostError(f"worker {address} gave no answer for {SILENCE_S:g} s") from None
    except CommClosedError:
        raise HostLostError(f"the connection to worker {address} was lost") from None
    except OSError as error:
        raise HostLostError(f"worker {address} failed: {error}") from None
    return answers[address]
