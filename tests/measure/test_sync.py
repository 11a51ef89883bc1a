import asyncio
import sys
import weakref
from collections import deque
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from tests.simulation import SimulatedMachine


class Device(SimulatedMachine):
    """Work is queued in a microsecond, and takes a millisecond once it is waited for."""

    queued = 0
    type = "cuda"

    def launch(self, result):
        self.spend(1e3)
        self.queued += 1e6
        return result

    def synchronize(self, device=None):
        assert device in (None, self)
        self.spend(self.queued)
        self.queued = 0

    def time(self, result, **options):
        kernels = [lambda *_: self.launch(result)]
        return self.run(kernels, [1], budget=0.02, **options).timings_s[0, 0]


WAITED = pytest.approx(1.001e-3)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (1, {"k": [x]})])
def test_results_that_can_block_are_waited_for(wrap):
    device = Device()
    future = type("Future", (), {"block_until_ready": lambda _: device.synchronize()})()
    assert device.time(wrap(future)) == WAITED
    assert device.time(wrap(future), sync=False) == pytest.approx(1e-6)


def test_sync_is_given_the_result_only_if_it_asks():
    device, seen = Device(), set()
    assert device.time("r", sync=device.synchronize) == WAITED
    assert device.time("r", sync=lambda result: device.synchronize(seen.add(result))) == WAITED
    assert seen == {"r"}


def test_cupy_arrays_are_waited_for():
    device = Device()
    assert device.time(type("ndarray", (), {"__module__": "cupy", "device": device})()) == WAITED


def test_cuda_tensors_are_waited_for_even_as_arguments(monkeypatch):
    device = Device()
    tensor = type("Tensor", (), {"device": SimpleNamespace(type="cuda")})
    cuda = SimpleNamespace(synchronize=lambda _: device.synchronize())
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=tensor, cuda=cuda))
    assert device.time(tensor()) == WAITED
    assert device.time(None, setup=lambda n: tensor(), fresh=False, equality_check=None) == WAITED


def test_real_jax_has_finished_whenever_the_clock_is_read():
    jax = pytest.importorskip("jax")
    product = jax.jit(lambda a: jax.numpy.tanh(a @ a) @ a)
    machine, results, unfinished = SimulatedMachine(), [], []

    def kernel(a):
        machine.spend(1e6)
        results.append(product(a))
        return {"y": results[-1]}

    def clock():
        unfinished.extend(result for result in results[-1:] if not result.is_ready())
        return machine.now

    machine.clock = clock
    kernels = {"jax": kernel, "numpy": machine.taking(1e6, lambda a: {"y": np.tanh(a @ a) @ a})}
    setups = [jax.numpy.eye, np.eye]
    assert np.isfinite(machine.run(kernels, [400], setup=setups, budget=0.02).timings_s).all()
    assert unfinished == []
    machine.run([kernel], [400], setup=jax.numpy.eye, budget=0.02, sync=False)
    assert unfinished


def test_a_coroutine_is_refused_unless_something_runs_it():
    machine = SimulatedMachine()

    async def double(n):
        machine.spend(1e6)
        return 2 * n

    with pytest.raises(TypeError, match=r"sync=asyncio\.run"):
        machine.run([double], [1])
    result = machine.run([double], [1], sync=asyncio.run, budget=0.02)
    assert result.timings_s[0, 0] == pytest.approx(1e-3)

    async def triple(n):
        return 3 * n

    with pytest.raises(ValueError, match="2 and 3"):
        machine.run([double, triple], [1], sync=asyncio.run, budget=0.02)


def test_a_future_that_nothing_waits_for_gets_a_warning():
    def warnings(**options):
        machine = SimulatedMachine()
        return machine.run([machine.taking(1e5, Future)], budget=0.02, **options).warnings

    assert "returns a Future, whose work is not waited for" in warnings()[0]
    assert warnings(sync=lambda: None) == warnings(sync=False) == ()


class Slotted:
    __slots__ = ("held",)

    def __init__(self, held):
        self.held = held


@pytest.mark.parametrize(
    "wrap",
    [Slotted, lambda x: SimpleNamespace(parts=deque([{x}])), lambda x: np.array([x], object)],
)
def test_results_are_found_in_any_container(wrap):
    device = Device()
    future = type("Future", (), {"block_until_ready": lambda _: device.synchronize()})()
    assert device.time(wrap(future)) == WAITED


def test_sparse_cupy_results_are_waited_for():
    device = Device()
    matrix = type("csr_matrix", (), {"__module__": "cupyx.scipy.sparse"})()
    matrix.data = type("ndarray", (), {"__module__": "cupy", "device": device})()
    assert device.time(matrix) == WAITED


@pytest.mark.parametrize("result", [None, 3])
def test_a_device_in_use_is_waited_for_without_any_tensor_in_sight(monkeypatch, result):
    device, started = Device(), []

    def synchronize():
        device.spend(500)
        device.synchronize()

    cuda = SimpleNamespace(is_initialized=lambda: bool(started), synchronize=synchronize)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert device.time(result) == pytest.approx(1e-6)
    started.append(True)
    device.queued = 0
    assert device.time(result) == pytest.approx(1.0015e-3)
    on_the_host = device.run([device.taking(1e3, lambda: 3)], budget=0.01)
    assert on_the_host.timings_s[0, 0] == pytest.approx(1e-6)


@pytest.mark.parametrize("hide", ["pytree", "object", "global"])
def test_real_jax_is_waited_for_wherever_its_result_goes(hide):
    jax = pytest.importorskip("jax")
    product = jax.jit(lambda a: jax.numpy.tanh(a @ a) @ a)
    node = type("Node", (Slotted,), {})
    jax.tree_util.register_pytree_node(node, lambda n: ([n.held], None), lambda _, x: node(*x))
    machine, latest, ready = SimulatedMachine(), {}, []

    def kernel(a):
        ready.extend(each.is_ready() for each in latest.values())
        machine.spend(1e6)
        latest["y"] = product(a)
        return {"pytree": node, "object": Slotted, "global": lambda _: None}[hide](latest["y"])

    machine.run([kernel], [400], setup=jax.numpy.eye, budget=0.02)
    assert set(ready) == {True}


def test_looking_inside_an_argument_runs_none_of_its_code():
    class Proxy:
        @property
        def __class__(self):
            raise RuntimeError("not bound")

    machine = SimulatedMachine()
    held = Slotted([Proxy(), weakref.proxy(Device())])
    options = {"fresh": False, "equality_check": None, "budget": 0.02}
    result = machine.run([machine.taking(1e5, lambda x: x)], setup=lambda: held, **options)
    assert result.warnings == ()
