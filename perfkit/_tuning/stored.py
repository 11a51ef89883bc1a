"""Which stored rule belongs to a function's present code, and which calls it covers.

A rule's evidence says what it was checked on: the `kinds` of call (None for any), the `least`
sizes, and a digest of each value that the code `reads`. Its key joins those to the function's own.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from perfkit._rules import book
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.store import Key
from perfkit._tuning.fingerprint import Fingerprint, digest

if TYPE_CHECKING:
    from perfkit._tuning.tunable import Tunable


class Standing(NamedTuple):
    """What holds for the code as it is now."""

    rule: Rule
    notice: str = ""  # why a stored rule is not followed
    watched: Mapping[str, Any] = {}  # the digests whose change would change this


def standing(function: "Tunable", code: Callable[[], Fingerprint]) -> Standing:
    untuned, stored = function._untuned("default"), _namesakes(function)
    if function._faults or not stored:
        return Standing(untuned)
    if not (changes := _changes(function, code())):
        return Standing(untuned, "its source or its grid has changed since it was tuned")
    rule, changed = next((stored[key], names) for key, names in changes.items())
    if changed:
        name, watched = changed[0].rstrip("'"), {n: code().digests.get(n) for n in reads_of(rule)}
        return Standing(untuned, f"{name} has changed since it was tuned", watched)
    if rule == function._untuned("set"):
        return Standing(untuned)
    try:
        rule = function._resolved(rule)
    except ValueError as error:
        return Standing(untuned, str(error))
    notice = "an earlier release stored its rule without today's checks" * (kinds_of(rule) == [])
    return Standing(rule, notice, reads_of(rule))


def put(function: "Tunable", rule: Rule | None) -> None:
    """For this process, in place of every rule that belongs to the code as it is."""
    found = _changes(function, function._fingerprint())
    changes: dict[Key, Rule | None] = {key: None for key in found if not found[key]}
    if rule is None and _namesakes(function).keys() - changes.keys():
        rule = function._untuned("set")  # or it would seem to have changed
    reads = f"-{digest(reads_of(rule))}" if rule and reads_of(rule) else ""
    changes[function._name, function._digest + reads] = rule
    function._unsaved |= changes.keys()
    book.change(changes, of_functions=True)


def save(functions: Sequence["Tunable"]) -> Path:
    for function in functions:
        if function._standing.rule.source == "default":
            put(function, None)
    keys = [key for f in functions for key in [(f._name, f._digest), *f._unsaved]]
    return book.save(*keys, of_functions=True)


def _namesakes(function: "Tunable") -> dict[Key, Rule]:
    """They may be earlier versions of this function, or another notebook's, so they stay."""
    return {k: r for k, r in book.lasting(of_functions=True).items() if k[0] == function._name}


def _changes(function: "Tunable", code: Fingerprint) -> dict[Key, list[str]]:
    """For the rules of this function's own code, what else has changed. The closest comes first."""
    own = function._digest
    reads = {k: reads_of(r) for k, r in _namesakes(function).items() if k[1].startswith(own)}
    changed = {key: code.changed(then) for key, then in reads.items()}
    return {k: changed[k] for k in sorted(reads, key=lambda k: (len(changed[k]), -len(reads[k])))}


def names_read(function: "Tunable") -> list[str]:
    return [name for rule in _namesakes(function).values() for name in reads_of(rule)]


def reads_of(rule: Rule) -> Mapping[str, Any]:
    reads = rule.evidence.get("reads")
    return reads if isinstance(reads, dict) else {}


def kinds_of(rule: Rule) -> list[str] | None:
    kinds = rule.evidence.get("kinds", [])
    return kinds if kinds is None else list(map(str, kinds if isinstance(kinds, list) else ()))


def covers(rule: Rule, kind: str) -> bool:
    return (kinds := kinds_of(rule)) is None or kind in kinds


def least_of(rule: Rule) -> list[float]:
    """The least x that was checked, and for a map the least y."""
    least = rule.evidence.get("least")
    return [n for n in least if type(n) in (int, float)][:2] if isinstance(least, list) else []


def from_least(rule: Rule, default: Choice) -> Rule:
    """With the defaults below the sizes that were checked, where special cases are common."""
    for on, least in reversed(list(zip("xy", least_of(rule), strict=False))):
        steps = (
            [(max(t, least), to) for t, to in rule.branches] if rule.on == on else [(least, rule)]
        )
        if least > 0:
            rule = Rule(
                {-math.inf: default, **dict(steps)}.items(), rule.source, None, rule.evidence, on
            )
    return rule


def sizes_checked(rule: Rule) -> str:
    return "from size " + " by ".join(f"{n:,}" for n in least_of(rule))


def coverage(rule: Rule) -> str:
    """In a sentence; empty if the rule holds for every call, or is that of the defaults."""
    if (kinds := kinds_of(rule)) is None or rule.source == "default":
        return ""
    if not kinds:
        return "An earlier release stored this rule, and did not say what it was checked on."
    calls = f"calls with {' or '.join(kinds)}, {sizes_checked(rule)}"
    return f"Checked for {calls}. Other calls run the defaults."
