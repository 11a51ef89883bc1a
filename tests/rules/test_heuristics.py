import math

import pytest

from perfkit._machine.cpu import Caches
from perfkit._ops.registry import OPERATIONS
from perfkit._rules.heuristics import Model, Processor

CORES = [1, 2, 3, 4, 8, 16, 64, 128]
MACHINES = [(Caches(), 32), (Caches(48 << 10, 2 << 20, 300 << 20), 64), (Caches(l3=1 << 20), 16)]


def threads_at(model, work):
    if model.rule().choose(work) == "serial":
        return 1
    return max(count for start, count in model.thread_steps() if start <= work)


@pytest.mark.parametrize("cores", CORES)
def test_every_operation_gains_threads_gradually(cores):
    for caches, width in MACHINES:
        for operation in OPERATIONS.values():
            for itemsize in (1, 2, 4, 8):
                model = Model(operation.cost, itemsize, Processor(cores, caches, width))
                counts = [threads_at(model, 4**power) for power in range(3, 22)]
                assert (counts[0], counts[-1]) == (1, cores)
                assert counts == sorted(counts)
                rule = model.rule()
                assert rule.wake >= 5 * rule.threshold()
                assert (rule.threshold() == math.inf) == (cores == 1)


@pytest.mark.parametrize("cores", CORES)
def test_the_count_is_near_the_best_on_a_simulated_pool(cores):
    """This pool is half as quick to launch as the model assumes, with cores a third faster."""
    model = Model(OPERATIONS["add"].cost, 4, Processor(cores, Caches(), 32))

    def time(work, threads):
        return 1000 + 0.75 * model.serial_ns(work) / threads + (threads > 1) * (800 + 400 * threads)

    for work in (round(2 ** (step / 4)) for step in range(28, 110)):
        best = min(time(work, threads) for threads in range(1, cores + 1))
        assert time(work, threads_at(model, work)) < 1.6 * best


def test_sixty_four_cores_do_not_all_wake_for_a_small_array_and_costly_work_threads_sooner():
    add, exp = (Model(OPERATIONS[n].cost, 4, Processor(64, Caches(), 32)) for n in ("add", "exp"))
    assert threads_at(add, 50_000) <= 8
    assert exp.rule().threshold() < add.rule().threshold()
