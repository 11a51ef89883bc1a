"""What a call did, and whether another call did the same."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from perfkit._measure.arguments.copies import copy_of
from perfkit._measure.checks.equality import Difference, difference, show, user_difference
from perfkit._measure.checks.rounding import Nudged

# A part of an outcome: None for what was returned, or the places of some arguments.
_Part = tuple[int, ...] | None


class MismatchError(ValueError):
    """Two kernels gave different results. `result` holds what was measured until then."""

    result: Any = None  # a result, a map or cases
    _kernels: Sequence[int] = ()  # those that may be wrong

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the frames, which are all perfkit's own."""
        return [f"{type(self).__name__}: {self}"]


class Outcome(NamedTuple):
    returned: Any
    written: dict[int, Any]  # the arguments that it changed, by position
    given: dict[int, Any]  # all arguments as they were before
    shared: Mapping[str, Any] = {}  # what it wrote into global arrays

    def kept(self) -> "Outcome":
        """A copy that no later call can overwrite. What cannot be copied stays as it is."""
        returned, written = (_copied(each, each) for each in (self.returned, self.written))
        return Outcome(returned, written, self.given)

    def part(self, part: _Part) -> Any:
        if part is None:
            return self.returned
        values = tuple(self.written.get(place, self.given.get(place)) for place in part)
        return values if values[1:] else next(iter(values), None)

    def answers(self) -> list[_Part]:
        """What may be the call's answer. Sorting in place writes nothing to a sorted input."""
        if self.returned is not None:
            return [None]
        places = tuple(self.written or self.given)
        return list(dict.fromkeys([*((place,) for place in places), places]))


Rerun = Callable[[Sequence[Any]], Outcome]


def as_substitute(a: Any, b: Any) -> bool:
    """The `equality_check` that is strict, and allows nothing for inputs that cancel."""
    return not difference(a, b, True, None)


def outcomes_differ(
    a: Outcome,
    b: Outcome,
    check: Callable[[Any, Any], object] | bool,
    rerun: Rerun | None = None,
    is_strict: bool = False,
) -> Difference | None:
    """Compare what was returned, or, for a kernel that returns None, what it wrote.

    `rerun` gives `a` for other arguments. With `is_strict`, all that the calls did must agree.
    """
    if check is as_substitute:  # which then also covers the arguments, and says what differs
        check, rerun, is_strict = True, None, True

    def compare(own: _Part, other: _Part) -> Difference | None:
        x, y = a.part(own), b.part(other)
        if callable(check):
            found = user_difference(check, x, y)
        elif x is y and _copied(x, None) is None and x is not None:
            found = Difference("", f"both gave one {type(x).__name__} that has no copy", False)
        else:
            nudged = rerun and Nudged([*a.given.values()], lambda given: rerun(given).part(own))
            found = difference(x, y, is_strict, nudged)
        name = "result" if None in (own, other) or not own else f"argument {own[0] + 1}"
        return found and found._replace(place=name + found.place)

    places = sorted(a.written | b.written)
    silent = [each for each in (a, b) if each.returned is None]
    if is_strict and (found := spoilt(a, b)):
        return found
    if len(silent) == 1 and not is_strict:
        each = [compare(x, y) for x in a.answers() for y in b.answers()]
        if all(each) and not silent[0].written:
            which, other = ("first", b) if silent[0] is a else ("second", a)
            detail = f"the {which} returned None and wrote nothing, and the other returned "
            return Difference("result", detail + show(other.returned))
        return each[0] if all(each) else None
    if len(silent) == 1:
        return Difference("result", f"{show(a.returned)} and {show(b.returned)}")
    if silent and not is_strict and len(a.written) == len(b.written) == 1:
        return compare(tuple(a.written), tuple(b.written))
    if silent and not places and not callable(check):
        both = a.shared.keys() & b.shared.keys()
        found = difference([a.shared[key] for key in both], [b.shared[key] for key in both])
        return found and Difference("a global array", found.detail)
    # The user's check is written for the answers, and may not understand the arguments.
    parts: list[_Part] = [] if silent else [None]
    parts += [(place,) for place in places if silent or (is_strict and not callable(check))]
    differences = list(filter(None, (compare(part, part) for part in parts)))
    return max(differences, key=lambda found: found.is_sure, default=None)


def spoilt(a: Outcome, b: Outcome, kinds: tuple[type, ...] = (object,)) -> Difference | None:
    """An argument of these kinds that only the second call changed."""
    for place in sorted(b.written.keys() - a.written.keys()):
        found = isinstance(b.given[place], kinds) and difference(b.given[place], b.written[place])
        if found and found.is_sure:
            return Difference(f"argument {place + 1}", "only the second changes it")
    return None


def _copied(value: Any, otherwise: Any) -> Any:
    try:
        return copy_of(value)
    except Exception:
        return otherwise
