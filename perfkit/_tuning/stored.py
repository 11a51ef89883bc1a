"""Which stored rule belongs to a function's present code, and which calls it covers.

A rule's evidence says what it was checked on: the `kinds` of call (None for any), the `least` size,
and a digest of each value that the code `reads`. Its key joins those to the function's own digest.
"""

import math
from collections.abc import Mapping
from typing import Any

from perfkit._rules import book
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.store import Key
from perfkit._tuning.fingerprint import Fingerprint, digest


def namesakes(name: str) -> dict[Key, Rule]:
    """They may be earlier versions of this function, or another notebook's, so they stay."""
    return {key: rule for key, rule in book.lasting(of_functions=True).items() if key[0] == name}


def changes(name: str, own: str, code: Fingerprint) -> dict[Key, list[str]]:
    """For the rules of this function's own code, what else has changed. The closest comes first."""
    reads = {k: reads_of(rule) for k, rule in namesakes(name).items() if k[1].split("-")[0] == own}
    changed = {key: code.changed(then) for key, then in reads.items()}
    return {k: changed[k] for k in sorted(reads, key=lambda k: (len(changed[k]), -len(reads[k])))}


def key_for(name: str, own: str, rule: Rule | None) -> Key:
    return name, f"{own}-{digest(reads)}" if rule and (reads := reads_of(rule)) else own


def reads_of(rule: Rule) -> Mapping[str, Any]:
    reads = rule.evidence.get("reads")
    return reads if isinstance(reads, dict) else {}


def kinds_of(rule: Rule) -> list[str] | None:
    kinds = rule.evidence.get("kinds", [])
    return kinds if kinds is None else list(map(str, kinds if isinstance(kinds, list) else ()))


def covers(rule: Rule, kind: str) -> bool:
    return (kinds := kinds_of(rule)) is None or kind in kinds


def from_least(rule: Rule, default: Choice) -> Rule:
    """With the defaults below the least size that was checked, where special cases are common."""
    least = rule.evidence.get("least")
    if not (isinstance(least, int | float) and least > 0):
        return rule
    steps = [(least, rule)] if rule.on != "x" else [(max(t, least), to) for t, to in rule.branches]
    return Rule({-math.inf: default, **dict(steps)}.items(), rule.source, None, rule.evidence, "x")


def coverage(rule: Rule) -> str:
    """In a sentence; empty if the rule holds for every call, or is that of the defaults."""
    if (kinds := kinds_of(rule)) is None or rule.source == "default":
        return ""
    if not kinds:
        return "An earlier release stored this rule, and did not say what it was checked on."
    least = f", from size {n:,}" if isinstance(n := rule.evidence.get("least"), int | float) else ""
    return f"Checked for calls with {' or '.join(kinds)}{least}. Other calls run the defaults."
