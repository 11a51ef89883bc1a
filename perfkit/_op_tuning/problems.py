"""Each operation as something to tune: its candidates, and what its rules should prefer."""

import contextvars
import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from perfkit._machine.grid import make_grid, sizes
from perfkit._machine.threads import get_num_threads
from perfkit._ops.dispatch import rule_for
from perfkit._ops.operation import OWN, Operation
from perfkit._results.calls import Calls
from perfkit._rules import book
from perfkit._rules.fitting import TOLERANCE, fit
from perfkit._rules.rule import Choice, Rule, leaves
from perfkit._rules.timings import Demand, Timings
from perfkit._studies.definition import Study
from perfkit._studies.operations import as_kernel, operation_study
from perfkit._tuning.problem import Problem

_SIZES, _LEAST_BLOCKED_SIZE = 11, 200


class _Forced(partial[Any]):
    """An operation's public function under a rule of one choice, so as a rule would call it."""

    _given: tuple[Operation, str, Choice]

    def __new__(cls, operation: Operation, dtype: str, choice: Choice) -> Self:
        with book.overriding((operation.name, dtype), Rule([(0, choice)], wake=0)):
            forced = super().__new__(cls, contextvars.copy_context().run, operation.function)
        forced._given = operation, dtype, choice
        return forced

    def __reduce__(self) -> Any:
        return _Forced, self._given


def with_parameters(operation: Operation) -> list[Choice]:
    """A parameter that is left out stays as the planner sets it."""
    most, blocks = get_num_threads(), operation.blocks
    counts = sorted({most, *(2**k for k in range(1, most.bit_length()))}) if most > 2 else []
    grid: dict[str, Sequence[int]] = {"threads": counts, **blocks}
    settings = (
        {name: value for name, value in zip(grid, values, strict=True) if value is not None}
        for values in itertools.product(*([None, *each] for each in grid.values()))
    )
    # Where blocks matter, the work is large enough for threads.
    return [Choice(OWN[most > 1], params) for params in settings if params]


def candidates(
    operation: Operation,
    dtype: str,
    extra: Iterable[Choice] = (),
    listen: Callable[[], None] = lambda: None,
) -> Study:
    """Each implementation that a rule may choose, and `extra`. Their keys are choices.

    `listen` is called between compilations, and may raise.
    """
    plain = operation_study(operation, dtype=dtype)
    names = [name for name in plain.kernels if name in OWN or not operation.own_only]
    choices = [Choice(name) for name in names if name != "parallel" or get_num_threads() > 1]
    arity = len(plain.setup(operation.sizes[0]))
    spare = operation.takes_out
    kernels: Any = {
        choice: as_kernel(
            _Forced(operation, dtype, choice), arity - spare, spare, -1 if spare else None, None
        )
        for choice in [*choices, *extra]
    }
    # Compiled before any clock starts. Larger inputs may take other code paths.
    for n in sizes(*operation.sizes, 5):
        arguments = plain.setup(n)
        for choice in choices * 2:  # a repeated call makes a plan, which may compile too
            listen()
            kernels[choice](*arguments)
    options = {**plain._options, "equality_check": None, "fresh": False, "show_progress": False}
    return replace(plain, kernels=kernels, _options=options, _is_compiled=True)


def problem_of(
    operation: Operation,
    dtype: str,
    extra: Iterable[Choice] = (),
    listen: Callable[[], None] = lambda: None,
    calls: Calls | None = None,
) -> tuple[Problem, dict[str, Any]]:
    """With the options of `sweep` that its kernels need. The rest is as for `candidates`."""
    in_force = rule_for(operation, dtype)
    needed = [*leaves(in_force), *extra]
    study = candidates(operation, dtype, [*with_parameters(operation), *needed], listen)
    kernels: Any = study.kernels
    blocked = [c for c in kernels if c.params.keys() - {"threads"} and c not in needed]
    # Powers of two collide in the caches, and would favour blocks that suit no other size.
    n_range = sizes(operation.sizes[0] + 1, round(0.94 * operation.sizes[1]), _SIZES)
    problem = Problem(
        name=study.title,
        kernels=kernels,
        grids=[make_grid(n_range, None, None)],
        setup=study.setup,
        in_force=in_force,
        work_at=operation.work,
        fit=fit_operation,
        least_sizes=dict.fromkeys(blocked, _LEAST_BLOCKED_SIZE),
        allocates=False,
        xlabel=study.xlabel,
        calls=calls,
    )
    wanted = ("equality_check", "fresh", "clock")
    return problem, {name: value for name, value in study._options.items() if name in wanted}


def fit_operation(
    rows: Sequence[Timings],
    max_branches: int | None = None,
    tolerance: float = TOLERANCE,
    demand: Demand | None = None,
) -> Rule:
    """The fitted rule, with safe guesses for the work that was not measured."""
    rule, work = fit(rows, max_branches, tolerance, demand), rows[0].x[rows[0].weights > 0]
    first, last = rule.choice(0), rule.choice(work.max())
    unblocked = Choice(last.name, {k: v for k, v in last.params.items() if k == "threads"})
    beyond = float(f"{2 * work.max():.1g}")
    return Rule(
        [(0, "serial"), (work.min(), first), *rule.branches[1:], (beyond, unblocked)], "tuned"
    )


def size_for(operation: Operation, work: float) -> int:
    """The least size with this much work, within the operation's range."""
    low, high = operation.sizes
    return low + bisect_left(range(low, high), work, key=operation.work)
