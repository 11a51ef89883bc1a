"""The rules that the tuner's sliders are set from and compared with."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from perfkit._machine.threads import get_num_threads, set_num_threads
from perfkit._op_tuning.report import rival_rules
from perfkit._ops.dispatch import model_of, rule_for
from perfkit._ops.operation import Operation
from perfkit._ops.registry import OPERATIONS
from perfkit._results.sheet import Sheet
from perfkit._results.units import MISSING
from perfkit._rules import store
from perfkit._rules.rule import Rule
from perfkit._widgets.threshold_text import as_text


class Rules:
    """What holds for one operation, dtype and thread count, as of when this was made."""

    def __init__(self, operation: Operation, dtype: str, threads: int) -> None:
        with at_threads(threads):
            self.in_force = rule_for(operation, dtype)
            self.wake = _wake_of(self.in_force, operation, dtype)
            self.rivals = rival_rules(operation, dtype)
            stored = store.read_own().get((operation.name, dtype))
            self.overview = overview()
        if threads == 1:  # the constants are all about threads
            self.rivals = {"heuristic": self.rivals["heuristic"]}
        self.tuned = next((r for r in (self.in_force, stored) if r and r.source == "tuned"), None)
        using = get_num_threads()
        self.note = (
            f"perfkit is using {using} thread{'s' * (using > 1)}, which has its own rules; "
            f"these hold after set_num_threads({threads})."
        ) * (threads != using)


@contextmanager
def at_threads(count: int) -> Iterator[None]:
    """Rules belong to the thread count in force, which the tuner must leave as it was."""
    before = get_num_threads()
    if before != count:
        set_num_threads(count)
    try:
        yield
    finally:
        if before != count:
            set_num_threads(before)


def starts_of(rule: Rule, worth_trying: Iterable[str]) -> tuple[tuple[str, float], ...]:
    """A slider for each step, and one at never for whatever else is worth a try."""
    starts: list[tuple[str, float]] = [(i, w) for w, i in rule if (w, i) != (0, "serial")]
    shown = {"serial", *(impl for impl, _ in starts)}
    starts += [(impl, math.inf) for impl in dict.fromkeys(worth_trying) if impl not in shown]
    return tuple(starts)


def same(a: Rule, b: Rule) -> bool:
    return a == b and a.wake == b.wake


def overview() -> Sheet:
    """Every operation's rules at the thread count in force. Dtypes with one rule share a row."""
    lines = [["operation", "dtypes", "rule", "lone calls wake from", "source"]]
    for operation in OPERATIONS.values():
        groups: dict[tuple[str, ...], list[str]] = {}
        for dtype in operation.dtypes:
            rule = rule_for(operation, dtype)
            threaded = rule.threshold() < math.inf
            wake = as_text(_wake_of(rule, operation, dtype)) if threaded else MISSING
            groups.setdefault((str(rule), wake, _origin(rule)), []).append(dtype)
        lines += [[operation.name, ", ".join(names), *cells] for cells, names in groups.items()]
    return Sheet(lines)


def _wake_of(rule: Rule, operation: Operation, dtype: str) -> float:
    return rule.wake if rule.wake is not None else model_of(operation, dtype).rule().wake or 0


def _origin(rule: Rule) -> str:
    date = f" on {rule.evidence['date']}" if rule.evidence.get("date") else ""
    return rule.source + date + " (in doubt)" * bool(rule.evidence.get("doubt"))
