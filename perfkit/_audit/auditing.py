"""`audit`, the way in."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from perfkit._audit.constant import Constant
from perfkit._audit.measuring import Plan, gathered, measured
from perfkit._audit.report import Audit
from perfkit._audit.reproducing import script_for
from perfkit._audit.sides import sides_of, switch_of
from perfkit._machine.grid import make_grid
from perfkit._measure.arguments.inputs import Inputs
from perfkit._measure.checks.outcomes import as_substitute
from perfkit._measure.job import Function, Kernels, checked_seconds, named_kernels, require_function
from perfkit._results.calls import Calls, checked_calls
from perfkit._results.cases import checked_names
from perfkit._results.choosing import memory
from perfkit._results.choosing.constant import best_constant
from perfkit._results.choosing.new_rule import best_rule
from perfkit._results.choosing.regret import checked_threshold
from perfkit._results.choosing.workload import Choices, Workload
from perfkit._results.wording.units import format_size
from perfkit._rules.fitting import TOLERANCE

_MOST_ASKED = 256  # recorded sizes, for each of which `setup` makes the chooser's arguments


def audit(
    kernels: Kernels,
    n_range: Iterable[float],
    setup: Function | None = None,
    *,
    constant: str | None = None,
    chooser: Function | None = None,
    y_range: Iterable[float] | None = None,
    cases: Mapping[Any, Function] | None = None,
    weights: Calls | None = None,
    max_memory: float | None = None,
    tolerance: float = TOLERANCE,
    budget: float | None = None,
    processes: int | None = 5,
    results: Any = None,
    **options: Any,
) -> Audit:
    """Whether a library's threshold is right: by time, by memory and by its answers.

    Args:
        kernels: With `constant`, the call that reads it, or a dict of such calls, which are then
            cases. With `chooser`, a dict of the implementations by the labels that it returns.
        n_range, setup, cases: As for `sweep`.
        constant: The dotted name of a number. Each side is forced, and the number is restored.
        chooser: The library's own choice. It gets the call's arguments.
        y_range: With `chooser`, a second size, as for `sweep2d`.
        weights: What `record` gave, with the size as `setup` takes it, or with `work=` that work.
        max_memory, tolerance: As for `best_threshold`.
        budget: The seconds of timing for all cases together: by default 20, or 40 for several.
            Starting processes takes extra.
        processes: How many new interpreters share that time. None measures in this one.
        results: Timings to judge in place of measuring, one for each machine: the `result` of
            other audits, their loaded data, or with `chooser` a fleet's sweep.
        options: Any other keyword of `sweep`. With `constant`, `labels` names the two sides.
    """
    n_range, y_range = _listed(n_range), _listed(y_range)
    defaults = {"setup": None, **(audit.__kwdefaults__ or {})}
    given = {k: v for k, v in locals().items() if k in defaults and v is not defaults[k]}
    if (constant is None) == (chooser is None):
        raise TypeError("audit needs either constant=, a dotted name, or chooser=, a function")
    if y_range is not None and (constant or cases):
        raise TypeError("y_range goes with chooser=, and with one setup")
    if cases is not None and (setup is not None or not isinstance(cases, Mapping)):
        raise TypeError("cases= is a dict with a setup for each case, in place of setup=")
    if isinstance(options.get("threads"), Iterable):
        raise TypeError("an audit takes one count as threads=; pass several audits as results=")
    checked_calls(weights, 1 + (y_range is not None))
    step = options.get("multiple_of") if y_range is None else None
    plan = Plan(
        {"": setup}
        if cases is None
        else dict(zip(checked_names(cases), cases.values(), strict=True)),
        [n_range] if y_range is None else [n_range, y_range],
        make_grid(n_range, options.get("refine") is not False, step),
        {
            "memory": True,
            **options,
            "equality_check": as_substitute
            if options.get("equality_check", True) is True
            else options["equality_check"],
            "processes": processes,
            "budget": math.inf if budget == math.inf else checked_seconds("budget", budget),
        },
        results,
        weights,
        checked_threshold("tolerance", tolerance),
        memory.checked_limit(max_memory, 0),
    )
    for each in filter(None, plan.setups.values()):
        require_function("setup", each)
    script = script_for({"kernels": kernels, "n_range": n_range, **given, **options})
    if constant is not None:
        found = _of_constant(kernels, constant, plan)
    else:
        found = _of_chooser(kernels, require_function("chooser", chooser), plan)
    return Audit(**found, _calls=weights, _script=script)


def _listed(sizes: Any) -> Any:
    return list(sizes) if isinstance(sizes, Iterable) and iter(sizes) is sizes else sizes


def _of_constant(calls: Kernels, name: str, plan: Plan) -> dict[str, Any]:
    if "work" in plan.options:
        raise TypeError("with constant=, the audit finds the work by itself")
    if callable(calls):
        cases = {case: (calls, setup) for case, setup in plan.setups.items()}
    elif "" in plan.setups:
        named = dict(zip(*named_kernels(calls, None), strict=True))
        cases = {case: (named[case], plan.setups[""]) for case in checked_names(named)}
    else:
        raise TypeError("give either a dict of calls or cases=, not both")
    constant = Constant(name, next(iter(cases.values()))[0])
    options = {"labels": ("below", "above"), **plan.options}
    pair: Any = named_kernels([len, len], options["labels"])[0]
    with sides_of(constant, cases, bool(options["processes"] or options.get("isolate"))) as sides:
        found, findings = sides.survey(plan.grid)

        def measure(case: str, budget: float) -> Any:
            # Recorded calls right beside today's switch must count on their own side of it.
            sizes = [*plan.grid.given, *filter(None, [found[case].switch])]
            grid = make_grid(plan.ranges[0], options.get("refine"), options.get("multiple_of"))
            more = {"budget": budget, "refine": grid.refine, "multiple_of": grid.multiple_of}
            own = measured(sides.kernels(case), [sizes], cases[case][1], {**options, **more})
            return sides.over_work(case, own)

        results, parts, obstacle = gathered(plan, list(found), measure, pair)
        current = sides.current(next(iter(found)), plan.grid)
    weights = plan.weights and plan.weights._changed(are_sizes=True)
    best = best_constant(
        parts, pair, current, plan.tolerance, weights, plan.limit, may_be_zero=False
    )
    forks = dict.fromkeys(side.fork for side in found.values())
    findings += [f"The two sides part at {place}: {source}".rstrip(": ") for place, source in forks]
    switches = {case: side.switch for case, side in found.items()}
    is_same = len({*switches.values()}) == 1
    for case, size in [("", next(iter(switches.values())))] if is_same else switches.items():
        where = "at no one size of the range" if size is None else f"at size {format_size(size)}"
        findings.append(f"Today's value switches {where}" + f" for '{case}'" * bool(case) + ".")
    return {
        "results": results,
        "switches_at": switches.get("", switches),
        "_proposal": replace(best, _subject=constant.key),
        "_obstacle": obstacle,
        "_findings": findings,
    }


def _of_chooser(kernels: Kernels, chooser: Function, plan: Plan) -> dict[str, Any]:
    labels, _ = named_kernels(kernels, plan.options.get("labels"))
    if len(labels) < 2:
        raise ValueError("with chooser=, give a dict of the implementations that it chooses among")

    @cache
    def choice(case: str, size: Any) -> str:
        point, setup = size if isinstance(size, tuple) else (size,), plan.setups[case]
        answer = chooser(*Inputs(setup(*point) if setup else point).arguments)
        if str(answer) not in labels:
            raise ValueError(
                f"the chooser returned {answer!r:.60} at size {format_size(size)}, and the labels "
                f"are {list(labels)}"
            )
        return str(answer)

    def measure(case: str, budget: float) -> Any:
        return measured(kernels, plan.ranges, plan.setups[case], {**plan.options, "budget": budget})

    first = tuple(make_grid(each, None, None).given[0] for each in plan.ranges)
    choice(next(iter(plan.setups)), first if first[1:] else first[0])  # before any time is spent
    results, parts, obstacle = gathered(plan, list(plan.setups), measure, labels)
    switches: dict[str, float | None] = dict.fromkeys(plan.setups)
    if not first[1:]:
        switches = {case: switch_of(partial(choice, case), plan.grid) for case in plan.setups}
    lows = {choice(case, first[0]) for case, size in switches.items() if size is not None}
    size, work = next(iter(switches.values())), plan.options.get("work", lambda n: n)
    best: Any
    if (
        len(labels) == 2
        and len(lows) == len({*switches.values()}) == 1
        and work(size) > work(first[0])
    ):
        pair: Any = labels if labels[0] in lows else labels[::-1]
        best = best_constant(parts, pair, work(size), plan.tolerance, plan.weights, plan.limit)
    else:
        case_of = {id(part.found): part.case for part in parts}

        def old(workload: Workload) -> Choices:
            case = case_of[id(workload.found)]
            return np.array([workload.labels.index(choice(case, n)) for n in workload.sizes])

        weights = plan.weights and plan.weights._changed(most=_MOST_ASKED)
        best = best_rule(parts, chooser, cache(old), plan.tolerance, weights, plan.limit)
        name = getattr(chooser, "__name__", "")
        best = replace(best, _subject=name if name.isidentifier() else "the chooser")
    return {
        "results": results,
        "switches_at": switches.get("", switches),
        "_proposal": best,
        "_obstacle": obstacle,
        "_findings": [],
    }
