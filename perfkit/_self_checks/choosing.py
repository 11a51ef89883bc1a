"""How good the rules are that real functions and a real map get, and what a tuned call adds."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import median
from typing import Any

import numpy as np

from perfkit._machine.grid import sizes
from perfkit._measure import sweep, sweep2d
from perfkit._measure.workers.worker import Worker, varied_environment
from perfkit._results.choosing.choices import timings_of
from perfkit._results.choosing.dispatch import dispatcher
from perfkit._results.choosing.regret import regret
from perfkit._results.result import Result
from perfkit._rules.regret import cost
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import measured
from perfkit._self_checks.tunables import FUNCTIONS
from perfkit._tuning.decorator import tunable
from perfkit._tuning.functions import problem_of

Progress = Callable[[float, str], None]

BUDGET_S = 30.0
_JUDGING_SIZES, _SCREENING_S, _JUDGING_S, _CONTENDER = 12, 12.0, 18.0, math.log(1.3)


@dataclass(frozen=True)
class Judged:
    """Mean regrets in one run. That of Optuna is NaN where it is not installed."""

    function: str
    candidates: int
    decision: str
    untuned: float
    tuned: float
    optuna: float


def measure_functions(runs: int, on_progress: Progress) -> list[Judged]:
    """Tuning, Optuna and the judging each have a new process."""
    found = []
    for run in range(runs):
        for place, name in enumerate(FUNCTIONS):
            on_progress((run + place / len(FUNCTIONS)) / runs, name)
            decision, untuned, tuned = _in_new_process(_tuned, name)
            rival = [_in_new_process(_by_optuna, name, run)] if find_spec("optuna") else []
            means = [*_in_new_process(_judged, name, [untuned, tuned, *rival]), math.nan]
            found.append(Judged(name, len(FUNCTIONS[name]._candidates), decision, *means[:3]))
    return found


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with Worker(varied_environment()) as worker:
        return worker.call(function, *arguments)


def _tuned(name: str) -> tuple[str, Rule, Rule]:
    function = FUNCTIONS[name]
    function.reset(save=False)
    untuned, report = function.rule, function.tune(BUDGET_S, save=False, show_progress=False)
    return report.decision, untuned, report.rule


def _by_optuna(name: str, seed: int) -> Rule:
    """Its default sampler gets an equal share of time at each size. The nearest size holds."""
    import optuna

    optuna.logging.disable_default_handler()
    function = FUNCTIONS[name]
    problem, steps = problem_of(function), []
    best, n_range = function._default, problem.grids[0].given
    for place, n in enumerate(n_range):
        made = problem.setup(n)
        made = made if isinstance(made, tuple) else (made,)

        def objective(trial: Any, arguments: Any = made) -> float:
            variant = function._variants[
                trial.suggest_categorical("variant", list(function._variants))
            ]
            params = {k: v[trial.suggest_int(k, 0, len(v) - 1)] for k, v in variant.grid.items()}
            trial.set_user_attr("choice", choice := Choice(variant.name, params))
            marks = [time.perf_counter()]
            while len(marks) < 4 or marks[-1] - marks[0] < 0.005:
                problem.kernels[choice](*arguments)
                marks.append(time.perf_counter())
            return math.log(median(np.diff(marks)))

        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        grid = function._variants[best.name].grid  # it starts from the last size's winner
        study.enqueue_trial(
            {"variant": best.name} | {k: grid[k].index(best.params[k]) for k in grid}
        )
        study.optimize(objective, timeout=BUDGET_S / len(n_range))
        best = study.best_trial.user_attrs["choice"]
        steps.append((math.sqrt(n * n_range[place - 1]) if place else 0, best))
    return Rule(steps, on="x")


def _judged(name: str, rules: list[Rule]) -> list[float]:
    """At new sizes. A sweep of every candidate picks the contenders, which are then timed anew."""
    problem = problem_of(FUNCTIONS[name])
    given, choices = problem.grids[0].given, list(problem.kernels)
    n_range = list(sizes(given[0], given[-1], 2 * _JUDGING_SIZES + 1))[1::2]
    columns = np.full((len(choices), len(n_range)), np.nan)
    for place, n in enumerate(n_range):
        rough = _lags(problem, choices, n, _SCREENING_S / len(n_range))
        near = [choices[k] for k in np.argsort(rough)[:6] if rough[k] < _CONTENDER]
        near = list(dict.fromkeys([*near, *(rule.choice(n) for rule in rules)]))
        columns[list(map(choices.index, near)), place] = _lags(
            problem, near, n, _JUDGING_S / len(n_range)
        )
    timings = measured(choices, np.array(n_range), columns)
    return [cost(rule.choice, timings, False).mean for rule in rules]


def _lags(problem: Any, choices: list[Choice], n: float, seconds: float) -> Any:
    kernels, each = {choice: problem.kernels[choice] for choice in choices}, seconds / len(choices)
    options = {"equality_check": None, "target_time_per_measurement": each, "show_progress": False}
    result: Any = sweep(kernels, [n], problem.setup, **options)  # type: ignore[call-overload]
    logs = timings_of(result, result.labels).logs[:, 0]
    return logs - np.nanmin(logs)


@dataclass(frozen=True)
class Exported:
    python_lines: int
    c_lines: int
    fitted: float  # mean regret on the map that it was fitted to
    fresh: float  # on another, with other points


def measure_maps(runs: int, on_progress: Progress) -> list[Exported]:
    found = []
    for run in range(runs):
        on_progress(run / runs, "a map")
        first = _in_new_process(_product_map, sizes(8, 1500, 9), sizes(0.001, 0.9, 7), True)
        other = _in_new_process(_product_map, sizes(9, 1400, 12), sizes(0.0012, 0.8, 11), False)
        python, names = first.export("python"), dict[str, Any]()
        exec(python, names)
        means = (regret(each, names["choose"]).mean for each in (first, other))
        found.append(Exported(_code_lines(python), _code_lines(first.export("c")), *means))
    return found


def _product_map(ns: Any, densities: Any, refine: bool) -> Any:
    """A matrix times a vector. Sparse storage pays below a density that depends on the size."""
    import scipy.sparse

    def setup(n: int, density: float) -> tuple[Any, ...]:
        rng = np.random.default_rng(n)
        dense = rng.random((n, n)) * (rng.random((n, n)) < density)
        return dense, scipy.sparse.csr_array(dense), rng.random(n)

    kernels = {"dense": lambda a, _, x: a @ x, "sparse": lambda _, a, x: a @ x}
    return sweep2d(kernels, ns, densities, setup, budget=15, refine=refine, threads=1)


def _code_lines(source: str) -> int:
    starts = (line.strip()[:1] for line in source.splitlines())
    return sum(start not in ("", "#", "/", "*", '"') for start in starts)


def measure_overhead(runs: int, on_progress: Progress) -> list[dict[str, float]]:
    on_progress(0, "calls")
    return [_in_new_process(_added_ns) for _ in range(runs)]


def _added_ns() -> dict[str, float]:
    """Over a direct call with the same parameters. Each test of four branches is made."""

    def one(a: Any, *, block: int = 8, threads: int = 1) -> None: ...

    def work(a: Any, b: Any, out: Any = None, *, block: int = 8, threads: int = 1) -> None: ...

    # perfkit does not watch its own code, so this is a function of no file.
    names: dict[str, Any] = {"__name__": "notebook", "helper": lambda: None, "scale": 2.0}
    exec("def reading(a, *, block=8, threads=1): return None if threads else helper(scale)", names)
    reading = names["reading"]

    def plain(a: Any, b: Any) -> None: ...

    def size_of(a: Any, b: Any) -> int:
        return len(a)

    def tuned(function: Any, arrays: int) -> Any:
        made = tunable(
            params={"block": [8, 16, 32, 64], "threads": [1, 2]},
            n_range=[1, 40],
            setup=lambda n: (np.ones(n),) * arrays,
            size_of=size_of if arrays > 1 else None,
            name=f"{function.__name__} {arrays}",
        )(function)
        settings = ({"block": 64 >> k, "threads": 2} for k in range(4))
        made.rule = [(10 * k, Choice(function.__name__, each)) for k, each in enumerate(settings)]
        return made

    untuned = tunable(params={"block": [8, 16]})(one)
    single, reader, two, three = map(tuned, (one, reading, work, work), (1, 1, 2, 3))
    crossing = Result(["a", "b"], [1, 10, 100], [[1, 2, 9], [9, 2, 1]])
    dispatch = dispatcher({"a": plain, "b": plain}, crossing, size_of=size_of)
    pairs = {
        "untuned": (lambda a: untuned(a), lambda a: one(a)),
        "one array": (lambda a: single(a), lambda a: one(a, block=64, threads=2)),
        "one array, a helper and a constant": (
            lambda a: reader(a),
            lambda a: reading(a, block=64, threads=2),
        ),
        "two arrays": (lambda a: two(a, a), lambda a: work(a, a, block=64, threads=2)),
        "two arrays and out=": (
            lambda a: three(a, a, out=a),
            lambda a: work(a, a, out=a, block=64, threads=2),
        ),
        "two arrays and block=": (
            lambda a: two(a, a, block=8),
            lambda a: work(a, a, block=8, threads=2),
        ),
        "dispatcher": (lambda a: dispatch(a, a), lambda a: plain(a, a)),
    }
    x = np.ones(1)
    timed = {k: sweep(pair, None, lambda: x, budget=0.5).timings_s for k, pair in pairs.items()}
    return {name: 1e9 * float(times[0, 0] - times[1, 0]) for name, times in timed.items()}
