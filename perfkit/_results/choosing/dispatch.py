"""A function that calls the measured winner."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from perfkit._machine.functions import plain_signature
from perfkit._results.choosing.choices import as_result, fitted, has_own_work, usable
from perfkit._results.map import Map
from perfkit._rules.export import branching
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule

Function = Callable[..., Any]


def dispatcher(
    kernels: Mapping[str, Function] | Iterable[Function],
    result: Any,
    *,
    size_of: Function | None = None,
    max_branches: int | None = None,
    tolerance: float = TOLERANCE,
) -> Function:
    """A function that passes its arguments to the kernel that was fastest at their size.

    A kernel gets no size at which it failed or was skipped while another ran. Beyond the measured
    range, the choice at the nearer end holds. A kernel is never chosen if its answer was another
    or unchecked, if it may have skipped its job, or if it treats its input unlike the first.

    Args:
        kernels: Functions by label, for all of the result's labels or some. Or a list of all.
        result: What `sweep`, `sweep2d`, `load` or `perfplot.bench` returned.
        size_of: Gets the call's arguments, or as many leading ones as it takes; by default `len`.
            It returns the number that is tested: the size, or **the work** if the sweep had
            `work=`. For a map it returns (x, y).
        max_branches, tolerance: The rule is the smallest whose regret is within `tolerance` of
            the best one with that many branches, by default 8.
    """
    if not isinstance(result, Map):
        result = as_result(result)
    functions = _by_label(kernels, result.labels)
    labels, notes = usable(result, [label for label in result.labels if label in functions])
    if size_of is None:
        if isinstance(result, Map):
            raise TypeError("a map needs size_of=, a function of the arguments that returns (x, y)")
        if has_own_work(result):
            raise TypeError(
                f"this result counts work ({result.work[-1]} at size {result.n_range[-1]}): "
                "pass size_of=, a function of the arguments that returns their work"
            )
        size_of = len
    if not callable(size_of):
        raise TypeError(f"size_of must be a function, such as len, got {size_of!r}")
    rule, names = fitted(result, labels, max_branches, tolerance), plain_parameters(size_of)
    # Packing *args and **kwargs costs more than the choice, so the function is written with the
    # kernels' own parameters where it can be. The underscores keep its names apart from theirs.
    scope: dict[str, Any] = {
        "__name__": __name__,
        "_size_of_": size_of,
        "_by_keyword_": keyword_reader(size_of, names, functions[labels[0]]),
        **{f"_kernel{place}_": functions[label] for place, label in enumerate(labels)},
    }
    parameters, size = _call_parts(list(functions.values()), len(names))
    body = _statements(
        rule,
        size,
        isinstance(result, Map),
        lambda c: f"_kernel{labels.index(c.name)}_({parameters})",
    )
    head = [f"def dispatch({parameters}):", '"Call the kernel that was fastest at this size."']
    exec("\n    ".join(head + body), scope)
    if notes:
        warnings.warn(" ".join([*notes, "See the result's warnings."]), stacklevel=2)
    dispatch: Function = scope["dispatch"]
    return dispatch


def _statements(rule: Rule, size: str, is_map: bool, call: Callable[[Choice], str]) -> list[str]:
    """Python statements that evaluate `size`, and return the `call` that the rule chooses."""
    names, expected = (["_x_", "_y_"], "(x, y)") if is_map else (["_x_"], "one number")
    return [
        f"_size_ = {size}",
        "try:",
        f"    {', '.join(names)} = _size_",
        f"    if {' + '.join(names)} > 0: pass",
        "except (TypeError, ValueError):",
        f"    raise TypeError(f'size_of must return {expected}, got {{_size_!r}}') from None",
        *branching(rule, lambda choice: f"return {call(choice)}", names),
    ]


def _call_parts(kernels: list[Function], count: int) -> tuple[str, str]:
    """Source for the parameters, and for the call of a `size_of` that takes `count` of them."""
    shared = _shared_parameters(kernels)
    if 0 < count <= len(shared):
        return ", ".join(shared), f"_size_of_({', '.join(shared[:count])})"
    if not count:
        return "*args, **kwargs", "_size_of_(*args, **kwargs)"
    leading = ", ".join(f"args[{place}]" for place in range(count))
    size = f"_size_of_({leading}) if len(args) >= {count} else _by_keyword_(args, kwargs)"
    return "*args, **kwargs", size


def _shared_parameters(kernels: list[Function]) -> list[str]:
    """Names that serve every call which all kernels accept; none if there is no such list.

    One kernel with only required parameters fixes their number.
    """
    if any(hasattr(kernel, "__wrapped__") for kernel in kernels):
        return []  # a decorator may accept more than the signature that it shows
    shared = next(filter(None, map(plain_parameters, kernels)), [])
    for kernel in kernels:
        found = _parameters(kernel)
        leading = [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(shared)]
        moved = any(p.name in shared and p.name not in leading for p in found)
        swapped = any(a != b and a in shared for a, b in zip(leading, shared, strict=False))
        if len(leading) < len(shared) or moved or swapped:
            return []
    return shared


def _by_label(
    kernels: Mapping[str, Function] | Iterable[Function], labels: Sequence[str]
) -> dict[str, Function]:
    if isinstance(kernels, Mapping):
        functions = {str(label): kernel for label, kernel in kernels.items()}
    elif isinstance(kernels, Iterable):
        listed = list(kernels)
        names = [getattr(kernel, "__name__", "") for kernel in listed]
        if len(set(names) & set(labels)) == len(listed):
            functions = dict(zip(names, listed, strict=True))
        elif len(listed) == len(labels):
            functions = dict(zip(labels, listed, strict=True))
        else:
            raise ValueError(
                f"got {len(listed)} kernels for the labels {list(labels)}; pass a dict to use some"
            )
    else:
        raise TypeError(f"kernels must be a dict or list, got {type(kernels).__name__}")
    if not functions:
        raise ValueError("there must be at least one kernel")
    for label, kernel in functions.items():
        if label not in labels:
            raise ValueError(f"no kernel is labelled {label!r}; the labels are {list(labels)}")
        if not callable(kernel):
            raise TypeError(f"kernel {label!r} must be a function, got {kernel!r}")
    return functions


def _parameters(function: Function) -> list[inspect.Parameter]:
    try:
        return list(plain_signature(function).parameters.values())
    except (TypeError, ValueError):  # some compiled functions do not tell
        return []


def plain_parameters(function: Function) -> list[str]:
    """The parameters' names if all are positional and required; else none."""
    found = _parameters(function)
    plain = all(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in found)
    return [p.name for p in found] if plain else []


def keyword_reader(size_of: Function, names: list[str], kernel: Function) -> Function:
    """Calls `size_of` when some of its arguments came by keyword: its own, or the kernel's."""
    aliases = dict(zip(names, (p.name for p in _parameters(kernel)), strict=False))

    def read(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for name in names[len(args) :]:
            key = name if name in kwargs else aliases.get(name, name)
            if key not in kwargs:
                raise TypeError(f"size_of needs the argument {key!r}, which the call did not give")
            args += (kwargs[key],)
        return size_of(*args)

    return read
