"""From a rule to a decision: which implementation, and with which thread mode of threads."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple

from perfkit._backends import Backend
from perfkit._kernels.storage import stored_as
from perfkit._machine.cpu import caches
from perfkit._machine.threads import get_num_threads
from perfkit._ops.operation import OWN, Call, Operation
from perfkit._rules import book
from perfkit._rules.heuristics import Model, Processor
from perfkit._rules.rule import Rule
from perfkit._runtime import pool
from perfkit._runtime.target import VECTOR_BYTES


class Route(NamedTuple):
    """A rule laid out for look-up: entry `bisect_right(limits, work)` of the others."""

    limits: list[int]
    impls: list[str]
    thread_modes: list[
        int
    ]  # for perfkit's own kernel, which also stands in when a backend declines
    params: list[dict[str, int]]


def model_of(operation: Operation, dtype: str) -> Model:
    processor = Processor(get_num_threads(), caches(), VECTOR_BYTES)
    return Model(operation.cost, stored_as(dtype).itemsize, processor)


def rule_for(operation: Operation, dtype: str) -> Rule:
    return book.find((operation.name, dtype)) or model_of(operation, dtype).rule()


def wake_of(rule: Rule, operation: Operation, dtype: str) -> float:
    return rule.wake if rule.wake is not None else model_of(operation, dtype).rule().wake or 0


def route_for(operation: Operation, dtype: str, impl: str | None) -> Route:
    derived, key = book.scope.get().derived, (operation.name, dtype, impl)
    route: Route | None = derived.get(key)
    if route is None:
        route = derived[key] = _build_route(operation, dtype, impl)
    return route


def _build_route(operation: Operation, dtype: str, forced: str | None) -> Route:
    model = model_of(operation, dtype)
    heuristic = model.rule()
    rule = Rule([(0, forced)], wake=0) if forced else rule_for(operation, dtype)
    wake = wake_of(rule, operation, dtype)
    thread_steps, long_work = model.thread_steps(), model.long_work()
    edges = {wake, long_work, *(work for work, _ in (*rule, *heuristic, *thread_steps))}
    starts = sorted(int(edge) for edge in edges if edge != float("inf"))
    impls, thread_modes, settings = [], [], []
    for work in starts:
        impl, given = rule.choice(work)
        # A file may hold anything, and a kernel must get only block sizes that it was written for.
        params = {key: value for key, value in given.items() if operation.takes(impl, key, value)}
        own = impl if impl in OWN else heuristic.choose(work)
        threads = max(n for start, n in thread_steps if start <= work) if own == "parallel" else 1
        threads = min(params.get("threads", threads), model.processor.threads)
        settings.append(params)
        impls.append(impl if _may_choose(operation, impl) or forced else own)
        thread_modes.append(
            threads | pool.WAKE * (work >= wake) | pool.RELEASE_GIL * (work >= long_work)
        )
    return Route(starts[1:], impls, thread_modes, settings)


def _may_choose(operation: Operation, impl: str) -> bool:
    backend = None if operation.own_only else operation.backends.get(impl)
    return impl in OWN or (backend is not None and not backend.missing())


class Decision(NamedTuple):
    impl: str
    thread_mode: int
    backend: Backend | None = None
    note: str = ""
    params: Mapping[str, Any] = {}


def decide(call: Call, impl: str | None) -> Decision:
    """Follow the rule, or check that the `impl` asked for can take this call."""
    operation = call.operation
    if impl is not None:
        check_impl(operation, impl)
    if call.unsupported:
        if impl not in (None, operation.fallback):
            raise ValueError(f"impl={impl!r} cannot run this {operation.name}: {call.unsupported}")
        return Decision(operation.fallback, 1, None, call.unsupported)
    if call.slower and impl is None:
        return Decision(operation.fallback, 1, None, call.slower)
    route = route_for(operation, call.dtype, impl)
    step = bisect_right(route.limits, call.work)
    name, thread_mode = route.impls[step], route.thread_modes[step]
    if name in OWN:
        return Decision(name, thread_mode, params=route.params[step])
    backend, own = operation.backends[name], OWN[thread_mode & pool.THREADS > 1]
    if call.own_only and impl is None:
        return Decision(own, thread_mode, None, f"{name} is slow in this dtype")
    objection = backend.declines(*call.arguments)
    if objection is None:
        return Decision(name, thread_mode, backend)
    if impl is not None:
        raise ValueError(f"impl={impl!r} cannot run this {operation.name}: {objection}")
    return Decision(own, thread_mode, None, f"{name} declined: {objection}")


def check_impl(operation: Operation, impl: Any) -> None:
    if not isinstance(impl, str) or impl not in operation.implementations:
        names = ", ".join(operation.implementations)
        raise ValueError(f"{operation.name} has no implementation {impl!r}; it has {names}")
    if impl not in OWN and (problem := operation.backends[impl].missing()):
        raise ImportError(f"impl={impl!r} is not available: {problem}")
