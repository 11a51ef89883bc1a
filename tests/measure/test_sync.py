import asyncio
import sys
import weakref
from collections import deque
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from perfkit._measure.timing import devices
from tests.simulation import SimulatedMachine


class Device(SimulatedMachine):
    """Work is queued in a microsecond, and takes a millisecond once it is waited for."""

    queued = 0
    id = 0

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
    tensor = type("Tensor", (), {"device": SimpleNamespace(type="cuda", index=0)})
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
    assert all(each is results[0] for each in unfinished)  # the first call is never a sample
    machine.run([kernel], [400], setup=jax.numpy.eye, budget=0.02, sync=False)
    assert any(each is not results[0] for each in unfinished)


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


class Cuda(SimulatedMachine):
    """A driver with three devices. As with the real one, waiting for a device starts it."""

    def __init__(self):
        super().__init__()
        self.queued, self.stack, self.numba_devices = {}, [0], {}

    def launch(self, index, result):
        self.spend(1e3)
        self.queued[index] = self.queued.get(index, 0) + 1e6
        context = SimpleNamespace(
            push=lambda: self.stack.append(index), pop=self.stack.pop, synchronize=self.synchronize
        )
        self.numba_devices |= {index: SimpleNamespace(primary_context=context)}
        self.numba_devices |= {2: SimpleNamespace(primary_context=None)}
        return result

    def synchronize(self, index=None):
        index = self.stack[-1] if index is None else index
        self.spend(500 + self.queued.get(index, 0))
        self.queued[index] = 0

    def torch(self):
        cuda = SimpleNamespace(
            is_initialized=lambda: bool(self.queued),
            device_count=lambda: 3,
            synchronize=self.synchronize,
        )
        return {
            "torch": SimpleNamespace(
                Tensor=Tensor,
                cuda=cuda,
                _C=SimpleNamespace(_cuda_hasPrimaryContext=self.queued.__contains__),
                backends=SimpleNamespace(mps=SimpleNamespace(is_available=bool)),
            )
        }

    def cupy(self):
        def context():
            if not self.queued:
                raise RuntimeError("CUDA_ERROR_NOT_INITIALIZED")
            return 0x1000 * (self.stack[-1] in self.queued)

        cuda = SimpleNamespace(
            driver=SimpleNamespace(ctxGetCurrent=context),
            runtime=SimpleNamespace(getDevice=lambda: self.stack[-1], getDeviceCount=lambda: 3),
            Device=lambda index: SimpleNamespace(synchronize=lambda: self.synchronize(index)),
        )
        unused_pool = SimpleNamespace(total_bytes=int)
        return {"cupy": SimpleNamespace(cuda=cuda, get_default_memory_pool=lambda: unused_pool)}

    def numba(self):
        driver = SimpleNamespace(devices=self.numba_devices)
        return {"numba.cuda.cudadrv.driver": SimpleNamespace(driver=driver)}

    def cuDevicePrimaryCtxGetState(self, index, flags, active):
        active[0] = index in self.queued

    def install(self, monkeypatch, *libraries):
        monkeypatch.setattr(devices, "_cuda_driver", lambda: self)
        for library in libraries:
            for name, module in getattr(self, library)().items():
                monkeypatch.setitem(sys.modules, name, module)
        return self

    def time(self, kernel):
        return self.run([kernel], budget=0.02, equality_check=None).timings_s[0, 0]


class Tensor:
    device = SimpleNamespace(type="cuda", index=0)


@pytest.mark.parametrize("library", ["torch", "cupy", "numba"])
@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("result", [None, 3])
def test_a_device_is_waited_for_without_any_array_in_sight(monkeypatch, library, index, result):
    cuda = Cuda().install(monkeypatch, library)
    assert cuda.time(cuda.taking(1e3, lambda: result)) == pytest.approx(1e-6)
    assert cuda.queued == {}
    cuda.launch(0, None)
    assert cuda.time(lambda: cuda.launch(index, result)) == pytest.approx(1.002e-3, abs=6e-7)
    assert cuda.time(cuda.taking(1e3, lambda: 3)) == pytest.approx(1e-6)
    assert (cuda.queued.keys(), cuda.stack) == ({0, index}, [0])


def test_a_tensor_in_sight_hides_no_other_device_and_its_own_is_waited_for_once(monkeypatch):
    cuda = Cuda().install(monkeypatch, "torch", "cupy", "numba")
    assert cuda.time(lambda: cuda.launch(1, cuda.launch(0, Tensor()))) == pytest.approx(2.003e-3)
    assert cuda.time(lambda: cuda.launch(0, Tensor())) == pytest.approx(1.0015e-3)


def test_asking_the_real_numba_and_pytorch_starts_nothing():
    numba = pytest.importorskip("numba.cuda.cudadrv.driver")
    torch = pytest.importorskip("torch")
    before = numba.driver.is_initialized, torch.cuda.is_initialized()
    found = [*devices._of_numba(numba), *devices._of_torch(torch)]
    assert (numba.driver.is_initialized, torch.cuda.is_initialized()) == before
    assert not found or any(before) or torch.backends.mps.is_available()


@pytest.mark.parametrize("hide", ["pytree", "object", "global", "another"])
def test_real_jax_is_waited_for_wherever_its_result_goes(hide):
    jax = pytest.importorskip("jax")
    product = jax.jit(lambda a: jax.numpy.tanh(a @ a) @ a)
    node = type("Node", (Slotted,), {})
    jax.tree_util.register_pytree_node(node, lambda n: ([n.held], None), lambda _, x: node(*x))
    other = jax.numpy.zeros(1)
    machine, latest, ready = SimulatedMachine(), {}, []

    def kernel(a):
        ready.extend(each.is_ready() for each in latest.values())
        machine.spend(1e6)
        latest["y"] = product(a)
        wraps = {"pytree": node, "object": Slotted, "global": lambda _: None}
        return wraps[hide](latest["y"]) if hide in wraps else other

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


def test_jax_pays_for_no_search_if_all_its_work_is_returned(monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.setattr("perfkit._measure.timing.sync._block_on_jax", lambda: 1 / 0)
    machine = SimulatedMachine()
    kernel = machine.taking(1e6, jax.jit(lambda a: (a + 1, {"k": a * 2})))
    assert machine.run([kernel], [4], setup=jax.numpy.eye, budget=0.02).warnings == ()


def test_a_donated_jax_array_in_the_result_is_no_failure():
    jax = pytest.importorskip("jax")
    step, machine = jax.jit(lambda a: a + 1, donate_argnums=0), SimulatedMachine()
    kernel = machine.taking(1e6, lambda: Slotted([old := jax.numpy.ones(4), step(old)]))
    assert machine.run([kernel], budget=0.02).warnings == ()


def refuse(*_):
    raise RuntimeError("not bound")


@pytest.mark.parametrize(
    "members",
    [
        {"__dask_graph__": refuse},
        {"sentinel": 1, "is_alive": refuse},
        {"__module__": "cupy", "device": property(refuse)},
        {"__getattr__": refuse},
    ],
)
def test_an_answer_that_refuses_a_question_is_timed(members):
    machine, answer = SimulatedMachine(), type("Answer", (), members)()
    result = machine.run([machine.taking(1e5, lambda: answer)], budget=0.02)
    assert (result.timings_s[0, 0], result.warnings) == (pytest.approx(1e-4), ())
