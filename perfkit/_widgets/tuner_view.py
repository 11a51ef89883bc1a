"""The tuner's controls."""

from functools import partial
from typing import Any

import ipywidgets as widgets

from perfkit._results.wording.answer import Answer, words
from perfkit._widgets.number_controls import ThresholdSlider
from perfkit._widgets.rule_model import RuleModel
from perfkit._widgets.trial_view import TrialView
from perfkit._widgets.tuner_model import TunerModel
from perfkit._widgets.view import offer

_WAKE_WIDTH = 15  # em, for the name of that slider


class RuleView(TrialView):
    """All that a function's tuner has."""

    def __init__(self, model: RuleModel) -> None:
        super().__init__(model)
        self._rule_model = model
        start, apply, save = (
            self._measuring(model.start),
            *map(self._guarded, (model.apply, model.save)),
        )
        self.run = self._button("Run", "Measure all that a rule may choose", start)
        self.run.button_style = "primary"
        self.apply = self._button("Apply", "Use this rule in this process", apply)
        self.save = self._button("Save", "Apply, and store it for this machine", save)
        self.reset = self._button("Reset", "Return to the untuned rule", model.reset)
        choices, sliders, extras = self._own_controls()
        running = (self.budget.text, self.run, self.stop, self.progress)
        self.box.children = [
            self._line(*choices, *running, is_upper=True),
            self._upper_errors,
            self.answer,
            self._plot_line,
            self._step_lines,
            *sliders,
            self.regret,
            self._line(self.use_best, self.confirm, self.apply, self.save, self.reset),
            self._errors,
            self.status,
            self._fold,
            *extras,
        ]
        self._link()

    def _summary(self) -> Answer:
        model, answer = self._rule_model, super()._summary()
        lead = f"Tuner for {model.title}. {answer.lead}".rstrip()
        return answer._replace(lead=lead, details=[model.trial.confirmation, *answer.details])

    def _own_controls(self) -> tuple[list[Any], list[Any], list[Any]]:
        """Those before Run, below the sliders, and at the end."""
        return [widgets.HTML(words([self._rule_model.title]))], [], []

    def _follow_controls(self) -> None:
        super()._follow_controls()
        model = self._rule_model
        for control in (self.run, self.apply, self.save, self.reset):
            control.disabled = model.running


class TunerView(RuleView):
    """An operation's tuner also chooses what to tune, and when occasional calls wake threads."""

    def __init__(self, model: TunerModel) -> None:
        self._model = model
        super().__init__(model)

    def _own_controls(self) -> tuple[list[Any], list[Any], list[Any]]:
        model = self._model
        self.operation = self._choice(
            "Operation", partial(model.set_trait, "operation"), model.operations
        )
        self.dtype = self._choice("dtype", partial(model.set_trait, "dtype"))
        self.threads = self._choice(
            "Threads", partial(model.set_trait, "threads"), model.thread_counts
        )
        self.wake = ThresholdSlider(model.move_wake, self)
        self.wake.slider.tooltip = "A call after a pause wakes the threads only from this work"
        self.all_rules = widgets.ToggleButton(
            description="All rules",
            tooltip="Every operation's rule, and where it came from",
            layout={"width": "auto"},
        )
        self.overview = widgets.HTML(layout={"max_height": "24em", "overflow": "auto"})
        self._on_input(self.all_rules, lambda _: model.refresh())
        self.all_rules.observe(self._follow, "value")
        choices = [self.operation, self.dtype, self.threads]
        return choices, [self.wake.line], [self._line(self.all_rules), self.overview]

    def _thresholds(self) -> list[ThresholdSlider]:
        return super()._thresholds() + ([self.wake] if self._model.threads > 1 else [])

    def _name_width(self) -> float:
        return max(super()._name_width(), _WAKE_WIDTH)

    def _follow_controls(self) -> None:
        super()._follow_controls()
        model = self._model
        self.operation.value, self.threads.value = model.operation, model.threads
        if model.dtype in model.dtypes:
            offer(self.dtype, model.dtypes, model.dtype)
        name, width = "occasional calls wake from", self._name_width()
        self.wake.show(name, model.wake, model.scale, model.unit, width)
        self.wake.line.layout.display = None if model.threads > 1 else "none"
        for control in (self.operation, self.dtype, self.threads):
            control.disabled = model.running
        self.overview.value = model.overview._repr_html_() if self.all_rules.value else ""
