"""The public methods that the tuners and the explorer share."""

from perfkit._widgets.trial_model import TrialModel
from perfkit._widgets.trial_view import TrialView


class TrialWidget:
    """The methods do what the buttons do, but raise where a button shows its error."""

    __slots__ = ("_model", "_view")

    def __init__(self, model: TrialModel, view: TrialView) -> None:
        self._model, self._view = model, view

    @property
    def budget(self) -> float | None:
        """The seconds that one measurement may take."""
        return self._model.budget

    @budget.setter
    def budget(self, seconds: float) -> None:
        self._model.set_budget(seconds)

    @property
    def answer(self) -> str:
        """What to do, as the widget says it above the plot; empty before there are timings."""
        return self._model.answer.lead

    def use_best(self) -> None:
        """Move to the recommended thresholds."""
        self._model.use_best()

    def confirm(self) -> str:
        """Judge the thresholds on trial by timings in new processes, and return the finding."""
        self._model.confirm()
        return self._model.trial.confirmation

    def stop(self) -> None:
        """End the measuring that a button began, in any widget, and return when it has ended."""
        self._model.stop(wait=True)

    def __repr__(self) -> str:
        return self._view.text()

    def _ipython_display_(self) -> None:
        self._view.show()
