"""The rules in force, by precedence: overridden here, changed in this process, stored on disk.

Rules belong to a thread count, so each count has its own changes and its own file.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from weakref import WeakSet

from perfkit._machine import threads
from perfkit._rules import store
from perfkit._rules.rule import Rule
from perfkit._rules.store import Key


class Scope:
    """A set of overrides, with what dispatch has derived from the rules under them."""

    def __init__(self, overrides: Mapping[Key, Rule]) -> None:
        self.overrides = overrides
        self.derived: dict[Any, Any] = {}  # by operation and dtype
        self.plans: dict[Any, Any] = {}  # by the layouts of the operands
        with lock:
            _scopes.add(self)


lock = threading.RLock()
_scopes: WeakSet[Scope] = WeakSet()
followers: WeakSet[Any] = WeakSet()  # each is told by `_forget()` when a rule may have changed
_stored: dict[int, dict[Key, Rule]] = {}
_changes: defaultdict[int, dict[Key, Rule | None]] = defaultdict(dict)  # None: the heuristic

_PROCESS_SCOPE = Scope({})
scope = ContextVar("perfkit_rules", default=_PROCESS_SCOPE)


def find(key: Key) -> Rule | None:
    """The rule for an operation and dtype, or None where the heuristic holds."""
    return scope.get().overrides.get(key) or lasting().get(key)


def lasting() -> dict[Key, Rule]:
    """Every stored or changed rule."""
    count = threads.get_num_threads()
    with lock:
        if count not in _stored:
            _stored[count] = store.read_own()
        merged = {**_stored[count], **_changes[count]}
    return {key: rule for key, rule in merged.items() if rule is not None}


def change(changes: Mapping[Key, Rule | None]) -> None:
    with lock:
        _changes[threads.get_num_threads()].update(changes)
        _invalidate()


def save(only: Key | None = None, name: str | None = None) -> Path:
    """Store the changes made in this process: all, only one, or those under one name."""
    count = threads.get_num_threads()
    with lock:
        saved = {
            key: rule
            for key, rule in _changes[count].items()
            if only in (None, key) and name in (None, key[0])
        }
        path = store.update_own(saved)
        for key in saved:
            del _changes[count][key]
        _stored.pop(count, None)
        _invalidate()
    return path


def forget() -> None:
    """Drop unsaved changes, and read the stored rules again when they are next needed."""
    with lock:
        _stored.clear()
        _changes.clear()
        _invalidate()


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


def _invalidate() -> None:
    # Replaced, not cleared: a thread that is still deriving from old rules fills the old dict.
    with lock:
        for each in _scopes:
            each.derived, each.plans = {}, {}
        for follower in followers:
            follower._forget()


threads.on_change.append(_invalidate)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
