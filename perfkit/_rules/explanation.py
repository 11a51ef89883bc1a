"""What `explain` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perfkit._machine.text import one_line
from perfkit._machine.threads import format_threads
from perfkit._rules.rule import Choice, Rule


@dataclass(frozen=True, repr=False)
class Explanation:
    """How a call is dispatched: to `impl`, with `params`.

    Attributes:
        rule, steps, source: The rule's name, the rule, and where it came from.
        dtype, work: Of the call. For a tunable function, "" and what its `size_of` returned.
        threads: Of perfkit's pool, in a hot loop; 0 for a tunable function.
        note: Why the call does not simply follow the steps.
    """

    rule: str
    dtype: str
    work: Any
    impl: str
    threads: int
    source: str
    steps: Rule
    note: str
    params: Mapping[str, Any]

    def __repr__(self) -> str:
        call = f"{self.rule} at size {self.work}"
        if self.dtype:
            call = f"{self.rule} of {self.dtype}, work {self.work:,}"
        is_own = self.threads and self.impl in ("serial", "parallel")
        on_threads = f" on {format_threads(self.threads)}" if is_own else ""
        lines = [
            f"{call}: {Choice(self.impl, self.params)}{on_threads}",
            f"{self.source} rule: {self.steps}",
            self.note,
        ]
        return "\n  ".join(map(one_line, filter(None, lines)))
