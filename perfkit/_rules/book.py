"""The rules in force, by precedence: overridden here, changed in this process, stored on disk.

Operations' rules belong to a thread count, so each count has its own changes and its own file.
Those of users' functions are kept as if under a count of 0.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from weakref import WeakSet

from perfkit._machine import threads
from perfkit._machine.locks import held_across_fork
from perfkit._rules import store
from perfkit._rules.rule import Rule
from perfkit._rules.store import Key


class Scope:
    """A set of overrides, with what dispatch has derived from the rules under them."""

    def __init__(self, overrides: Mapping[Key, Rule]) -> None:
        self.overrides = overrides
        self.derived: dict[Any, Any] = {}  # by operation and dtype
        self.call_tables: dict[Any, Any] = {}  # typed and used in `_ops/call_tables.py`
        with lock:
            _scopes.add(self)


lock = threading.RLock()
_scopes: WeakSet[Scope] = WeakSet()
functions: WeakSet[Any] = WeakSet()  # each is told by `_forget()` when its rule may have changed
_stored: dict[int, dict[Key, Rule]] = {}
_changes: defaultdict[int, dict[Key, Rule | None]] = defaultdict(dict)  # None: the heuristic

_PROCESS_SCOPE = Scope({})
scope = ContextVar("perfkit_rules", default=_PROCESS_SCOPE)


def find(key: Key) -> Rule | None:
    """The rule for an operation and dtype, or None where the heuristic holds."""
    return scope.get().overrides.get(key) or lasting().get(key)


def lasting(of_functions: bool = False) -> dict[Key, Rule]:
    """Every stored or changed rule."""
    count = _count(of_functions)
    with lock:
        if count not in _stored:
            _stored[count] = store.read_own(of_functions)
        merged = {**_stored[count], **_changes[count]}
    return {key: rule for key, rule in merged.items() if rule is not None}


def change(changes: Mapping[Key, Rule | None], of_functions: bool = False) -> None:
    with lock:
        _changes[_count(of_functions)].update(changes)
        _invalidate(of_functions)


def save(*only: Key, of_functions: bool = False) -> Path:
    """Store the changes made in this process, or just some of them."""
    count = _count(of_functions)
    with lock:
        saved = {key: rule for key, rule in _changes[count].items() if key in only or not only}
        path = store.update_own(saved, of_functions)
        for key in saved:
            del _changes[count][key]
        _stored.pop(count, None)
        _invalidate(of_functions)
    return path


def forget() -> None:
    """Drop unsaved changes, and read the stored rules again when they are next needed."""
    with lock:
        _stored.clear()
        _changes.clear()
        _invalidate()
        _invalidate(of_functions=True)


@contextmanager
def overriding(key: Key, rule: Rule) -> Iterator[None]:
    token = scope.set(Scope({**scope.get().overrides, key: rule}))
    try:
        yield
    finally:
        scope.reset(token)


@contextmanager
def at_threads(count: int) -> Iterator[None]:
    """The rules of this thread count, for this thread or task alone."""
    token = scope.set(Scope(scope.get().overrides))
    try:
        with threads.own_count(count):
            yield
    finally:
        scope.reset(token)


def _count(of_functions: bool) -> int:
    return 0 if of_functions else threads.get_num_threads()


def _invalidate(of_functions: bool = False) -> None:
    with lock:
        for function in functions if of_functions else ():
            function._forget()
        # Replaced, not cleared: a thread that is still deriving from old rules fills the old dict.
        for each in () if of_functions else _scopes:
            each.derived, each.call_tables = {}, {}


threads.on_change.append(_invalidate)
held_across_fork.insert(0, lock)  # before LLVM's, which any garbage collection may need
