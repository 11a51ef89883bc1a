"""The rules by operation name, with their arguments checked: `perfkit.thresholds`."""

import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from perfkit._ops.checks import name_of
from perfkit._ops.dispatch import model_of, rule_for
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._rules import book, store
from perfkit._rules.rule import Choice, Rule, leaves, moved

Op = str | Callable[..., Any]
Threshold = float | Iterable[tuple[float, str | Choice]]


def get(op: Op, dtype: DTypeLike = "float32") -> Rule:
    """The rule in force, such as `((0, "serial"), (12_000, "parallel"))`."""
    return rule_for(*_subject(op, dtype))


def heuristic(op: Op, dtype: DTypeLike = "float32") -> Rule:
    """The rule that the cost model gives, before any tuning."""
    return model_of(*_subject(op, dtype)).rule()


def set(op: Op, dtype: DTypeLike, threshold: Threshold, impl: str = "parallel") -> None:
    """Run `impl` from `threshold` units of work on (`math.inf`: never), or set a whole rule."""
    key, rule = _new_rule(op, dtype, threshold, impl)
    book.change({key: rule})


def override(
    op: Op, dtype: DTypeLike, threshold: Threshold, impl: str = "parallel"
) -> AbstractContextManager[None]:
    """Like `set`, but only inside a `with` block, and only for this thread or task."""
    return book.overriding(*_new_rule(op, dtype, threshold, impl))


def reset(op: Op | None = None, dtype: DTypeLike | None = None) -> None:
    """Return to the heuristic, for everything or for one operation. `save` makes that last."""
    operations = OPERATIONS.values() if op is None else [find_operation(op)]
    keys = [(operation.name, name) for operation in operations for name in operation.dtypes]
    if dtype is not None:
        wanted = _subject(op or "add", dtype)[1]
        keys = [key for key in keys if key[1] == wanted]
    book.change(dict.fromkeys(keys))


def save(path: str | os.PathLike[str] | None = None) -> Path:
    """Store this process's changes for this machine, or write every rule to `path`."""
    if path is None:
        return book.save()
    target = Path(path).expanduser()
    store.write(target, book.lasting() | book.lasting(of_functions=True))
    return target


def load(path: str | os.PathLike[str] | None = None) -> None:
    """Put a file's rules in force. With no path: drop unsaved changes for the stored rules."""
    if path is None:
        book.forget()
        return
    rules, machine = store.read(Path(path).expanduser())
    if machine not in (store.identity(), store.identity(of_functions=True)):
        message = f"{path} was made for {machine}, but this is {store.identity()}"
        warnings.warn(message, stacklevel=2)
    own = {key: rule for key, rule in rules.items() if rule.on == "work"}
    unknown = sorted({name for name, _ in own} - OPERATIONS.keys())
    if unknown:
        warnings.warn(f"{path} has rules for unknown operations: {unknown}", stacklevel=2)
    book.change(own)
    book.change({key: rules[key] for key in rules.keys() - own}, of_functions=True)


def _subject(op: Op, dtype: DTypeLike | None) -> tuple[Operation, str]:
    operation = find_operation(op)
    return operation, name_of(find_dtype(operation, dtype))


def _new_rule(op: Op, dtype: DTypeLike, threshold: Threshold, impl: str) -> tuple[store.Key, Rule]:
    operation, name = _subject(op, dtype)
    if isinstance(threshold, Iterable) and not isinstance(threshold, str):
        rule = Rule(threshold, wake=threshold.wake if isinstance(threshold, Rule) else None)
    else:
        rule = moved(rule_for(operation, name), impl, threshold)
    allowed = OWN if operation.own_only else operation.implementations
    for chosen in (impl, *(step[1] for step in rule)):
        if chosen not in allowed:
            names = ", ".join(allowed)
            raise ValueError(f"a rule for {operation.name} chooses among {names}, not {chosen!r}")
    for chosen, params in leaves(rule):
        for key, value in params.items():
            if not operation.takes(chosen, key, value):
                raise ValueError(
                    f"{chosen} {operation.name} cannot take {key}={value!r}; 'parallel' takes "
                    f"threads from 2 up, and the block sizes are {dict(operation.blocks)}"
                )
    return (operation.name, name), rule
