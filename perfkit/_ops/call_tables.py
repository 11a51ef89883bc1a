"""Where each public function finds the table of its known calls.

A function first tries `current_scope().call_tables[key].call(out, *operands)`. It spells that out
itself, since a shared helper would add a Python frame to every call. A missing table, an unhashable
key and a result of None all send it on to the checks in Python, which then fill the table.

A key holds what selects a plan besides the operands: the function, `impl`, and options such as
`axis`. The tables belong to the scope of the rules, and are dropped when a rule changes.
"""

from collections.abc import Callable, Hashable
from typing import Protocol

from perfkit._kernels.known_calls import MOST_CALLS, KnownCalls
from perfkit._rules import book

_MOST_TABLES = 512

# mypy does not count a class as hashable.
KeyPart = Hashable | type
Key = KeyPart | tuple[KeyPart, ...]
TableMaker = Callable[[], KnownCalls]


class _Scope(Protocol):
    call_tables: dict[Key, KnownCalls]


current_scope: Callable[[], _Scope] = book.scope.get
unshared_table: TableMaker = KnownCalls  # for a call that no table may serve again


def table_for(*parts: KeyPart, make: TableMaker = KnownCalls) -> TableMaker:
    """What gives the table under this key, and makes it if need be.

    Call this before the rules are read: if they change meanwhile, the table is then dropped.
    Where all but its first part are None, the key is that part alone, which is quicker to find.
    """
    tables = current_scope().call_tables
    key = parts[0] if all(part is None for part in parts[1:]) else parts

    def table() -> KnownCalls:
        known = tables.get(key)
        if known is None or len(known.records) >= MOST_CALLS:
            if len(tables) >= _MOST_TABLES:
                tables.clear()
            known = tables[key] = make()
        return known

    return table
