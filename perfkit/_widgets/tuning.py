"""`perfkit.tuner`, and the object that it returns."""

from pathlib import Path
from types import MethodType
from typing import Any, overload

from numpy.typing import DTypeLike

from perfkit._ops.registry import OPERATIONS
from perfkit._ops.rulebook import Op
from perfkit._results.calls import Calls
from perfkit._rules.rule import Rule
from perfkit._tuning.report import OPTIONS
from perfkit._tuning.tunable import Tunable
from perfkit._widgets.function_model import FunctionModel
from perfkit._widgets.rule_model import RuleModel
from perfkit._widgets.trial_widget import TrialWidget
from perfkit._widgets.tuner_model import TunerModel
from perfkit._widgets.tuner_view import RuleView, TunerView


class RuleTuner(TrialWidget):
    """A notebook widget that tunes what a function or an operation runs at which size."""

    __slots__ = ()
    _model: RuleModel

    @property
    def result(self) -> Any:
        """What has been measured for these choices, if anything."""
        return self._model.result

    @property
    def rule(self) -> Rule:
        """What the sliders say. It takes effect with `apply` or `save`."""
        return self._model.rule

    def run(self) -> Any:
        """Measure, and return when done. Interrupting the kernel stops it and keeps the points.

        It returns None if it was stopped before it could give any.
        """
        return self._model.run()

    def apply(self) -> None:
        """Put the rule in force for this process."""
        self._model.apply()

    def save(self) -> Path:
        """Apply the rule, and store it alone for the machine. Returns the file."""
        return self._model.save()

    def reset(self) -> None:
        """Return to the untuned rule for this process. `save` makes that last."""
        self._model.reset()


class Tuner(RuleTuner):
    """For perfkit's operations."""

    __slots__ = ()
    _model: TunerModel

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
    def threshold(self) -> float:
        """The work from which `rule` uses threads; `math.inf` is never."""
        return self.rule.threshold()

    @threshold.setter
    def threshold(self, work: float) -> None:
        self._model.move_threads(work)


@overload
def tuner(op: Tunable, *, budget: float = ..., **options: Any) -> RuleTuner: ...  # type: ignore[overload-overlap]
@overload
def tuner(
    op: Op = ...,
    dtype: DTypeLike = ...,
    *,
    threads: int | None = ...,
    budget: float = ...,
    weights: Calls | None = ...,
) -> Tuner: ...
def tuner(
    op: Op = "add",
    dtype: DTypeLike = "float32",
    *,
    threads: int | None = None,
    budget: float = 10,
    weights: Calls | None = None,
    **options: Any,
) -> RuleTuner:
    """A widget that measures an operation or a tunable function, and sets its rule.

    Args:
        op, dtype, threads: What is chosen at first; by default the thread count in force.
            A tunable function takes neither `dtype` nor `threads`.
        budget: Seconds of timing for one Run. Drawing adds up to a third.
        weights: What `record` gave for `op`. It is drawn, and rules are judged by it.
        options: For a function, `equality_check`, `fresh`, `sync`, `clock`, `isolate` and
            `timeout`, as for its `tune`.
    """
    op = op.__func__ if isinstance(op, MethodType) else op
    if isinstance(op, Tunable):
        if threads is not None or dtype != "float32":
            raise TypeError("dtype= and threads= are for perfkit's operations, not for a function")
        if unknown := options.keys() - (OPTIONS.keys() - {"processes"}):
            raise TypeError(f"tuner() got an unexpected keyword argument {min(unknown)!r}")
        own = FunctionModel(op, budget, options, weights)
        return RuleTuner(own, RuleView(own))
    if callable(op) and all(op is not each.function for each in OPERATIONS.values()):
        raise TypeError(
            f"{getattr(op, '__name__', op)} has nothing to tune yet: put "
            "@pk.tunable(params=..., n_range=..., setup=...) above its definition"
        )
    if options:
        raise TypeError(f"{min(options)}= is for a tunable function, not for an operation")
    model = TunerModel(op, dtype, threads, budget, weights)
    return Tuner(model, TunerView(model))
