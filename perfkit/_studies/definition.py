"""A study: a sweep that is ready to run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfkit._measure import sweep
from perfkit._results import Result


@dataclass(frozen=True, repr=False)
class Study:
    """Kernels, their inputs and sizes. `options` holds further arguments of `sweep`."""

    title: str
    kernels: Mapping[str, Callable[..., Any]]
    setup: Callable[[Any], Any]
    n_range: Sequence[float]
    xlabel: str
    options: Mapping[str, Any] = field(default_factory=dict)
    _summarise: Callable[[Result], Any] = Result.table

    def run(self, **overrides: Any) -> Result:
        """Measure. Takes any keyword of `sweep`, such as `budget=` or `n_range=`."""
        self._compile()
        own = {name: getattr(self, name) for name in ("title", "setup", "n_range", "xlabel")}
        result: Result = sweep(kernels=dict(self.kernels), **{**own, **self.options, **overrides})
        return result

    def summary(self, result: Result) -> Any:
        """The table that answers this study's question, from a result of `run`."""
        return self._summarise(result)

    def _compile(self) -> None:
        """Before the clock starts, so that compilation cannot use up the budget."""
        for kernel in self.kernels.values():
            with suppress(Exception):  # the sweep reports it
                arguments = self.setup(min(self.n_range))
                kernel(*arguments if isinstance(arguments, tuple) else [arguments])

    def perfplot_args(self) -> dict[str, Any]:
        """Keywords for perfplot's own `bench`, `plot`, `show` and `save`."""
        self._compile()
        return {
            # One call each: with a shared output, perfplot would compare a buffer with itself.
            "setup": [self.setup] * len(self.kernels),
            "kernels": list(self.kernels.values()),
            "labels": list(self.kernels),
            "n_range": list(self.n_range),
            "xlabel": self.xlabel,
            "title": self.title,
            "equality_check": self.options.get("equality_check", np.allclose),
        }

    def __repr__(self) -> str:
        sizes = f"{self.xlabel} from {min(self.n_range):,} to {max(self.n_range):,}"
        return f"<Study {self.title!r}: {', '.join(self.kernels)}; {sizes}>"
