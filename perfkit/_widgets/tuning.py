"""`perfkit.tuner`, and the object that it returns."""

from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from perfkit._ops.rulebook import Op
from perfkit._results import Result
from perfkit._rules.rule import Rule
from perfkit._widgets.tuner_model import TunerModel
from perfkit._widgets.tuner_view import TunerView


class Tuner:
    """A notebook widget that tunes which implementation an operation uses at which work.

    The methods do what the buttons do, but raise where a button shows its error in the widget.
    """

    __slots__ = ("_model", "_view")

    def __init__(self, model: TunerModel) -> None:
        self._model = model
        self._view = TunerView(model)

    @property
    def operation(self) -> str:
        """The name of the chosen operation."""
        return self._model.operation

    @property
    def dtype(self) -> str:
        """The name of the chosen dtype."""
        return self._model.dtype

    @property
    def threads(self) -> int:
        """The chosen thread count."""
        return self._model.threads

    @property
    def result(self) -> Result | None:
        """What has been measured for these choices, if anything."""
        return self._model.result

    @property
    def rule(self) -> Rule:
        """What the sliders say. It takes effect with `apply` or `save`."""
        return self._model.rule

    @property
    def threshold(self) -> float:
        """The work from which `rule` uses threads; `math.inf` is never."""
        return self.rule.threshold()

    @threshold.setter
    def threshold(self, work: float) -> None:
        self._model.move_threads(work)

    def run(self) -> Result:
        """Measure, and return when done. Interrupting the kernel stops it and keeps the points."""
        return self._model.run()

    def use_best(self) -> None:
        """Move the sliders to the rule with the least regret on the measurements."""
        self._model.use_best()

    def apply(self) -> None:
        """Put the rule in force for this process."""
        self._model.apply()

    def save(self) -> Path:
        """Apply the rule, and store it alone for the machine. Returns the file."""
        return self._model.save()

    def reset(self) -> None:
        """Return to the heuristic for this process. `save` makes that last."""
        self._model.reset()

    def __repr__(self) -> str:
        model = self._model
        title = f"Tuner for {self.operation} of {self.dtype}, threads={self.threads}"
        warnings = [f"Warning: {text}" for text in (self.result.warnings if self.result else ())]
        table = repr(model.comparison) if model.comparison else ""
        return "\n".join(filter(None, [title, *model.findings, *warnings, table, model.note]))

    def _repr_mimebundle_(self, **keywords: Any) -> dict[str, Any]:
        return self._view.bundle(repr(self), self.result is not None, **keywords)


def tuner(
    op: Op = "add", dtype: DTypeLike = "float32", *, threads: int | None = None, budget: float = 10
) -> Tuner:
    """A widget that measures an operation, shows its crossovers and sets its rule.

    Args:
        op, dtype, threads: What is chosen at first; by default the thread count in force.
        budget: Seconds of timing for one Run. Drawing adds up to a third.
    """
    return Tuner(TunerModel(op, dtype, threads, budget))
