"""A user's function as something to tune, and a rule for it as something to check."""

import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial, wraps
from itertools import product
from typing import Any

from perfkit._machine.progress import drawn_progress
from perfkit._measure.arguments.inputs import Inputs
from perfkit._results import ResultWarning
from perfkit._results.calls import Calls, checked_calls
from perfkit._rules import store
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Rule, leaves
from perfkit._tuning import stored
from perfkit._tuning.problem import Limits, Point, Problem
from perfkit._tuning.report import TuningReport
from perfkit._tuning.trials import Trials
from perfkit._tuning.tunable import Tunable
from perfkit._tuning.tuning_run import TuningRun, run

_CHECKING_S = 6.0  # for a rule that is assigned, unless tuning was given more


class Recursion(BaseException):
    """No `Exception`, since a call takes one from `size_of` as a reason to run the defaults."""


class Version:
    """A function's code as it is now, and what running its candidates shows about that code."""

    def __init__(self, function: Tunable, options: Mapping[str, Any] = {}) -> None:
        """`options` are those of `sweep`. Later checks of a rule keep to them."""
        self._function, self._lessons = function, function._lessons
        self._digest, self._code = function._digest, function._fingerprint()
        self._kinds: set[str] = set()
        self._least: list[float] = []
        if not self._is(*self._lessons.code):
            self._lessons.wrong = {}
        if options:
            before, own = self.options["equality_check"], function._sizing.equality_check
            check = options.get("equality_check", True)
            self._lessons.options = {**options, "equality_check": own if check is True else check}
            if self.options["equality_check"] is not before:
                self._lessons.wrong = {}

    @property
    def options(self) -> dict[str, Any]:
        """Those of `sweep` that the function's candidates need."""
        return {"equality_check": self._function._sizing.equality_check, **self._lessons.options}

    def is_current(self) -> bool:
        return Version(self._function)._is(self._digest, self._reads)

    def problem(self, calls: Calls | None = None) -> Problem:
        problem, function = problem_of(self._function, self._kinds), self._function
        kind, rule = kind_given(function), function._standing.rule
        others = [
            c for c in function._cases.values() if c is not function and kind_given(c) == kind
        ]
        return replace(
            problem,
            in_force=rule if stored.covers(rule, kind) else problem.in_force,
            cases=[partial(_arguments, each) for each in (function, *others)],
            wrong=dict(self._lessons.wrong),
            calls=calls,
        )

    def learn(self, trials: Trials, rule: Rule | None) -> bool:
        """After a run. Returns whether it withdrew the rule in force, which proved wrong."""
        function, lessons = self._function, self._lessons
        # Only calls in this process show which of the values that they read they also change.
        for choice in {function._default, *leaves(rule)} if rule and trials.job.in_worker else ():
            points = [p for p, ks in trials.agreed.items() if trials.choices.index(choice) in ks]
            with suppress(Exception):
                made = Inputs(trials.problem.setup(*min(points)))
                trials.problem.kernels[choice](*made.arguments)
        checked = [at for p, ks in trials.agreed.items() if ks and (at := trials.features(p))]
        self._least = [min(axis) for axis in zip(*checked, strict=True)]
        trials.problem.close()
        lessons.seconds = max(lessons.seconds, trials.job.budget or 0)
        setups = [each._sizing.setup for each in function._cases.values() or [function]]
        lessons.state |= self._code.state(later := function._fingerprint(), setups)
        self._code.adopt(later)
        lessons.code = self._digest, self._reads
        for (who, point), drop in trials.dropped.items():
            if who and drop.kind in ("mismatch", "cached"):
                lessons.wrong[trials.choices[who]] = point, drop.kind, drop.cause
        in_force = function._standing.rule
        if is_wrong := any(choice in lessons.wrong for choice in leaves(in_force)):
            stored.put(function, None)
        return is_wrong

    def stamped(self, rule: Rule, is_checked: bool = True) -> Rule:
        """With what it covers. Measurements of other code are no evidence for this."""
        evidence, source = rule.evidence, rule.source
        if "code" in evidence and not self._is(evidence["code"], stored.reads_of(rule)):
            evidence, source = {}, "set"
        kinds = sorted(self._kinds) if is_checked else None
        stamp = {"kinds": kinds, "least": self._least, "code": self._digest, "reads": self._reads}
        return Rule(rule, source, None, {**evidence, **stamp}, rule.on)

    @property
    def _reads(self) -> dict[str, str]:
        return self._code.without(self._lessons.state)

    def _is(self, digest: str, reads: Mapping[str, str]) -> bool:
        return digest == self._digest and not self._code.changed(reads)


def tune_function(
    function: Tunable,
    budget: float,
    save: bool,
    limits: Limits,
    options: Mapping[str, Any],
    show_progress: bool,
    calls: Calls | None,
) -> TuningReport:
    """Cases of one kind share a rule, since a call cannot tell them apart."""
    problem_of(function)  # which raises if there is nothing to tune
    checked_calls(calls, 1 + function._is_map)
    members = function._members
    kinds = {member: kind_given(member) if members[1:] else "" for member in members}
    firsts = {kind: next(m for m in members if kinds[m] == kind) for kind in kinds.values()}
    reports: dict[str, TuningReport] = {}
    with drawn_progress(show_progress) as draw:
        for place, (kind, member) in enumerate(firsts.items()):

            def listen(done: float, place: int = place) -> None:
                draw((place + done) / len(firsts), "Tuning")

            share = budget / len(firsts) if members[1:] else budget
            reports[kind] = _tuned(member, share, save, limits, options, listen, calls)
            if reports[kind].interrupted:
                break
    cases = {name: reports[kinds[m]] for name, m in function.cases.items() if kinds[m] in reports}
    interrupted = any(report.interrupted for report in reports.values())
    return replace(reports[kinds[function]], cases=cases, interrupted=interrupted)


def _tuned(
    function: Tunable,
    budget: float,
    save: bool,
    limits: Limits,
    options: Mapping[str, Any],
    listen: Callable[[float], None],
    calls: Calls | None,
) -> TuningReport:
    # An assigned rule is checked in the same way, in one process.
    isolate = bool(options["isolate"] or options["processes"])
    version = Version(function, {**options, "processes": None, "isolate": isolate})
    options = {**options, "equality_check": version.options["equality_check"]}
    tuning_run = TuningRun(version.problem(calls), budget, limits, options, listen)
    report = run(tuning_run)
    is_new = report.decision == "change"
    is_withdrawn = version.learn(tuning_run.trials, report.rule if is_new else None)
    if is_new:
        stored.put(function, version.stamped(report.rule))
    elif report.decision == "keep" and report.rule.source == "default":
        stored.put(function, None)
    if is_new or is_withdrawn:
        report = replace(report, rule=function._now().standings[0].rule)
    # Defaults that stay are stored too, where the file holds a rule that says otherwise.
    is_known = report.decision == "keep" or is_withdrawn
    if not (save and (is_new or (is_known and store.own_path(of_functions=True).exists()))):
        return report
    try:
        return replace(report, path=stored.save([function]))
    except (OSError, ValueError) as error:
        failure = ResultWarning(f"The rule holds in this process, but was not saved: {error}")
        return replace(report, warnings=(*report.warnings, failure))


def checked_rule(function: Tunable, rule: Rule) -> Rule:
    """A rule that the user chose. Where nothing can be checked, it holds on the user's word."""
    version, used = Version(function), [function._default, *leaves(rule)]
    can_check = function._sizing.n_range is not None and function._sizing.equality_check
    if not can_check or function._faults or len(set(used)) < 2:
        return version.stamped(rule, is_checked=False)
    problem, seconds = version.problem(), max(_CHECKING_S, function._lessons.seconds)
    kernels = {choice: problem.kernels[choice] for choice in used}
    problem = replace(problem, kernels=kernels, in_force=function._untuned("default"))
    tuning_run = TuningRun(problem, seconds, (None, TOLERANCE), version.options, lambda _: None)
    with closing(tuning_run):
        refusals = tuning_run.refusals(rule)
    version.learn(tuning_run.trials, None if refusals else rule)
    if refusals:
        raise ValueError(f"this rule is refused, since {refusals[0]}")
    return version.stamped(rule)


def problem_of(function: Tunable, kinds: set[str] | None = None) -> Problem:
    """Against the defaults. It adds each kind of call that `setup` gives to `kinds`."""
    name, variants = function._name, function._variants
    if function._faults:
        raise ValueError(next(iter(function._faults.values())))
    if function._sizing.n_range is None:
        raise ValueError(f"{name} cannot be tuned: give tunable an n_range= to tune at")
    if len(function._candidates) < 2:
        raise ValueError(f"{name} has nothing to choose from: give it params= or a variant")
    return Problem(
        name=name,
        kernels={c: partial(variants[c.name].function, **c.params) for c in function._candidates},
        grids=function._sizing.grids(),
        setup=partial(_arguments, function),
        in_force=function._untuned("default"),
        size_of=partial(_size, function, set() if kinds is None else kinds),
        close=partial(_decorated(function)._divert, None),
    )


def kind_given(function: Tunable) -> str:
    """By `setup`, at the first size where it works. Tuning reports any failure."""
    setup = function._sizing.setup
    for point in product(*(grid.given for grid in function._sizing.grids())):
        with suppress(Exception):
            arguments = Inputs(setup(*point) if setup else point).arguments
            return function._untuned_caller().rehearse(tuple(arguments), {}).kind
    return ""


def _decorated(function: Tunable) -> Tunable:
    """The one that the program calls, of which this may be a case."""
    return next(iter(function._cases.values()), function)


def _arguments(function: Tunable, *point: Any) -> Any:
    """Runs wherever the candidates do, and from then on refuses their calls of the function.

    Those would follow the old rule now and the new one later, so their times would mean nothing.
    """
    _decorated(function)._divert(None)
    setup, size_of, timing = function._sizing.setup, function._sizing.size_of, threading.get_ident()
    made = setup(*point) if setup else point

    @wraps(size_of)
    def refusing(*leading: Any) -> Any:
        if threading.get_ident() == timing:
            raise Recursion(
                f"it calls {function._name} and leaves the choice to the rule. Give that call "
                "every tuned parameter, or recurse through a plain function"
            )
        return size_of(*leading)

    _decorated(function)._divert(function._untuned_caller(refusing))
    return made


def _size(function: Tunable, kinds: set[str], args: tuple[Any, ...]) -> Point:
    caller = function._untuned_caller()
    caller.require_names(len(args))
    _, size, kind, _ = caller.rehearse(args, {})
    if size is None:
        raise ValueError(f"the setup of {function._name} must not give its tuned parameters")
    if isinstance(size, Exception):
        size.add_note(f"It came from the size_of of {function._name}, on what setup returned.")
        raise size
    kinds.add(kind)
    return tuple(size)
