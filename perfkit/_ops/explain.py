"""Asking what a call would do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from perfkit._ops.dispatch import decide, rule_for
from perfkit._ops.operation import OWN
from perfkit._ops.registry import PREPARERS, find_function, find_operation
from perfkit._rules.rule import Rule
from perfkit._runtime import pool


@dataclass(frozen=True, repr=False)
class Explanation:
    """How a call is dispatched."""

    rule: str  # the name under which `perfkit.thresholds` knows it
    dtype: str
    work: int
    impl: str
    threads: int  # of perfkit's pool, in a hot loop; another library uses its own
    source: str  # of the rule: "heuristic", "tuned" or "set"
    steps: Rule
    note: str  # why the call does not simply follow the steps

    def __repr__(self) -> str:
        crew = f" on {self.threads} thread{'s' * (self.threads > 1)}" if self.impl in OWN else ""
        return (
            f"{self.rule} of {self.dtype}, work {self.work:,}: {self.impl}{crew}\n"
            f"  {self.source} rule: {self.steps}" + (f"\n  {self.note}" if self.note else "")
        )


def explain(function: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Explanation:
    """Which implementation `function(*args, **kwargs)` would use, and why. Computes nothing."""
    impl = kwargs.pop("impl", None)
    call = PREPARERS[find_function(function)](*args, **kwargs)
    decision = decide(call, impl)
    if call.unsupported:
        rule = Rule([(0, decision.impl)], "heuristic")
    else:
        rule = rule_for(call.operation, call.dtype)
    note = decision.note
    if impl is not None:
        note = note or f"impl={impl!r} was asked for"
    elif not note and (wanted := rule.choose(call.work)) != decision.impl:
        note = f"{wanted} is not available"
    threads = decision.crew & pool.THREADS if decision.impl in OWN else 1
    if decision.impl == "parallel" and threads > 1 and not decision.crew & pool.WAKE:
        note = note or "a lone call of this size runs serially rather than wake the workers"
    return Explanation(
        call.operation.name, call.dtype, call.work, decision.impl, threads, rule.source, rule, note
    )


def implementations(op: Callable[..., Any] | str) -> tuple[str, ...]:
    """The names that `impl=` takes for an operation on this installation."""
    return find_operation(op).installed()
