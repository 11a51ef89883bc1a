"""`perfkit.explore`, and the object that it returns."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from perfkit._results import Result
from perfkit._results.calls import Calls
from perfkit._results.cases import Cases
from perfkit._results.profiles.profile import Profile
from perfkit._widgets.explorer_model import ExplorerModel
from perfkit._widgets.explorer_view import ExplorerView
from perfkit._widgets.trial_widget import TrialWidget


class Explorer(TrialWidget):
    """A notebook widget for looking into a sweep, several sweeps, or a map."""

    __slots__ = ("_shape",)
    _model: ExplorerModel

    def __init__(self, data: Any, budget: float, calls: Calls | None) -> None:
        model = ExplorerModel(data, budget, calls)
        super().__init__(model, ExplorerView(model))
        self._shape: Callable[[dict[str, Result]], Any] | None = None
        if isinstance(data, Cases):
            self._shape = partial(Cases, title=data.title)
        elif isinstance(data, Iterable):
            self._shape = dict if isinstance(data, Mapping) else lambda named: list(named.values())

    @property
    def result(self) -> Any:
        """What was given (a result, list, mapping or map), with all that was measured since."""
        results = self._model.results
        if self._shape is None:
            return self._model.map or next(iter(results.values()))
        return self._shape(results)

    @property
    def threshold(self) -> float:
        """The work from which the second kernel of the pair would run; `math.inf` is never."""
        return self._model.threshold

    @threshold.setter
    def threshold(self, work: float) -> None:
        self._model.set_threshold(work)

    def code(self, language: str = "python") -> str:
        """The threshold as "python" or "c" source that needs no perfkit."""
        return self._model.code(language)

    def measure_more(self) -> Any:
        """Add timings at the sizes in view, and return `result` when done."""
        self._model.measure()
        return self.result

    def profile(self, label: str) -> Profile | None:
        """Profile one kernel at the sweep's sizes, as `perfkit.profile` does, and return that."""
        self._model.profile(label)
        return self._model.profiled

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the figure, as it is shown, to a .png or .svg file."""
        return self._model.save(path)


def explore(result: Any, *, budget: float = 3, weights: Calls | None = None) -> Explorer:
    """A widget that shows timings from every side, and tries a threshold on them.

    Args:
        result: A sweep, what `perfplot.bench` returned, a map, or a list or mapping of up to 12
            sweeps, such as cases, each of which gets its own panel.
        budget: The most seconds that one press of "Measure more" or "Confirm" spends.
        weights: What `record` gave. It is drawn under the curves, and thresholds are judged by it.
    """
    return Explorer(result, budget, weights)
