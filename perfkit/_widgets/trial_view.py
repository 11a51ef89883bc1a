"""The controls that the tuners and the explorer share: measuring, and the rule on trial."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from perfkit._results.wording.answer import words
from perfkit._widgets.number_controls import NumberBox, ThresholdSlider
from perfkit._widgets.trial_model import TrialModel
from perfkit._widgets.view import View


class TrialView(View):
    def __init__(self, model: TrialModel) -> None:
        super().__init__(model)
        self._trial_model = model
        self.budget = NumberBox(
            self, self._take_budget, "Budget, s", "The seconds that one measurement may take"
        )
        self.budget.text.layout.width = "9em"
        self.stop = self._button("Stop", "Stop, and keep what was measured", model.stop)
        self.progress = widgets.FloatProgress(max=1, layout={"flex": "1 1 3em", "width": "auto"})
        self.status = widgets.HTML(layout={"min_height": "3.3em"})  # room for an error over it

        self.steps: list[ThresholdSlider] = []
        self._step_lines = widgets.VBox()
        self.use_best = self._button("Use best", "Move to the recommended rule", model.use_best)
        confirm = partial(model.confirm, in_background=True)
        self.confirm = self._button("Confirm in new processes", "", self._guarded(confirm, True))
        self.regret = widgets.HTML().add_class("perfkit-regret")

    def _link(self) -> None:
        self._trial_model.observe(self._follow_news, ["progress", "status", "can_stop"])
        super()._link()

    def _follow_controls(self) -> None:
        model = self._trial_model
        starts, scale = model.trial.starts, model.scale
        self.regret.value = words(model.costs)
        for index in range(len(self.steps), len(starts)):
            self.steps.append(ThresholdSlider(partial(model.move, index), self))
        for step, (choice, work) in zip(self.steps, starts, strict=False):
            step.show(self._step_name(str(choice)), work, scale, model.unit, self._name_width())
        self._step_lines.children = [step.line for step in self.steps[: len(starts)]]
        self.budget.show(f"{model.budget or math.inf:g}")
        for threshold in self._thresholds():
            threshold.slider.disabled = threshold.exact.disabled = model.running
        self.budget.text.disabled = model.running
        self.use_best.disabled = model.running or model.best is None
        self.confirm.disabled = model.running or bool(model.why_no_confirming)
        self.confirm.tooltip = model.why_no_confirming or "Judge this rule on new timings"
        self._follow_news()

    def _follow_news(self, _change: object = None) -> None:
        model = self._trial_model
        self.stop.disabled = not model.can_stop
        self.progress.value = model.progress
        self.progress.layout.visibility = "visible" if model.running else "hidden"
        news = words([model.trial.confirmation, model.status])
        self.status.value = f'<div role="status">{news}</div>'

    def _guarded(self, action: Callable[[], Any], measures: bool = False) -> Callable[[], None]:
        """It does nothing while a box that it depends on holds refused text."""

        def guarded() -> None:
            for threshold in self._thresholds():
                threshold.require_accepted()
            self._measuring(action)() if measures else action()

        return guarded

    def _measuring(self, action: Callable[[], Any]) -> Callable[[], None]:
        def measuring() -> None:
            if not self._trial_model.running:  # a second click comes before the button is off
                self.budget.require_accepted()
                action()

        return measuring

    def _take_budget(self, text: str) -> None:
        try:
            seconds = float(text)
        except ValueError:
            raise ValueError(f"the budget is a number of seconds, got {text!r}") from None
        self._trial_model.set_budget(seconds)

    def _thresholds(self) -> list[ThresholdSlider]:
        return self.steps[: len(self._trial_model.trial.starts)]

    def _step_name(self, label: str) -> str:
        return f"{label} from"

    def _name_width(self) -> float:
        names = [self._step_name(str(choice)) for choice, _ in self._trial_model.trial.starts]
        return min(1 + 0.55 * max(map(len, names), default=0), 24)
