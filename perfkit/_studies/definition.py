"""A study: a sweep that is ready to run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from perfkit._machine.grid import make_grid
from perfkit._measure import sweep, sweep2d
from perfkit._measure.resuming import inherit
from perfkit._results import Result


@dataclass(frozen=True, repr=False)
class Study:
    """A sweep's `kernels`, `setup` and `n_range`, and for a map `y_range`, ready to `run`."""

    title: str
    kernels: Mapping[str, Callable[..., Any]]
    setup: Callable[..., Any]
    n_range: Sequence[float]
    xlabel: str
    _options: Mapping[str, Any] = field(default_factory=dict)
    y_range: Sequence[float] | None = None  # with it, the study is a map, as from `sweep2d`
    _marks: Mapping[str, float] = field(default_factory=dict)
    _summarise: Callable[[Result], Any] = Result.table
    _is_compiled: bool = False

    def run(self, **overrides: Any) -> Any:
        """Measure. Takes any keyword of `sweep`, such as `budget=` or `n_range=`."""
        own = {name: getattr(self, name) for name in ("title", "setup", "n_range", "xlabel")}
        options = {"kernels": dict(self.kernels), **own, **self._options, **overrides}
        if "cases" in overrides:
            raise TypeError("a study has its own inputs; pass its kernels and your cases= to sweep")
        if not (self._is_compiled or options.get("isolate")):
            self._compile(options.get("x_range", options["n_range"]))
        if self.y_range is not None:
            return sweep2d(
                **{"x_range": options.pop("n_range"), "y_range": self.y_range, **options}
            )
        found = sweep(**options)
        results = found if isinstance(found, list) else [found]
        marked = [
            inherit(replace(each, marks=tuple(self._marks.items())), each) for each in results
        ]
        return marked if isinstance(found, list) else marked[0]

    def summary(self, result: Result) -> Any:
        """The table that answers this study's question, from a result of `run`."""
        return self._summarise(result)

    def _compile(self, n_range: Any) -> None:
        """Before the clock starts, so that compilation cannot use up the budget.

        perfkit's kernels come first in every study, and may take another path at each size.
        """
        kernels, y = list(self.kernels.values()), [min(self.y_range)] if self.y_range else []
        listed = isinstance(n_range, Sequence | np.ndarray)
        with suppress(Exception):  # the sweep reports it
            for place, n in enumerate(
                make_grid(n_range if listed else self.n_range, False, None).given
            ):
                made = self.setup(n, *y)
                for kernel in kernels[:2] if place else kernels:
                    kernel(*made if isinstance(made, tuple) else [made])

    def perfplot_args(self) -> dict[str, Any]:
        """Keywords for perfplot's own `bench`, `plot`, `show` and `save`."""
        if self.y_range is not None:
            raise ValueError("perfplot sweeps one parameter, and this study is a map")
        self._compile(self.n_range)
        return {
            # One call each: with a shared output, perfplot would compare a buffer with itself.
            "setup": [self.setup] * len(self.kernels),
            "kernels": list(self.kernels.values()),
            "labels": list(self.kernels),
            "n_range": list(self.n_range),
            "xlabel": self.xlabel,
            "title": self.title,
            "equality_check": self._options.get("equality_check", np.allclose),
        }

    def __repr__(self) -> str:
        sizes = f"{self.xlabel} from {min(self.n_range):,} to {max(self.n_range):,}"
        return f"<Study {self.title!r}: {', '.join(self.kernels)}; {sizes}>"
