"""Read, set and store the rules by which operations choose an implementation.

There is one rule for each operation, dtype and thread count. Changes last for this process
until they are saved.
"""

from perfkit._ops.rulebook import get, heuristic, load, override, reset, save, set
from perfkit._rules.rule import Rule

__all__ = ["Rule", "get", "heuristic", "load", "override", "reset", "save", "set"]
