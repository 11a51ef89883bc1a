"""The tuner's controls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from perfkit._plots.display import words
from perfkit._results.sheet import Sheet
from perfkit._widgets.rule_model import RuleModel
from perfkit._widgets.tuner_model import TunerModel
from perfkit._widgets.tuner_slider import ThresholdSlider
from perfkit._widgets.view import View, offer, row

_TABLE_STYLE = (
    "<style>.perfkit-tuner table{border-collapse:collapse;line-height:1.5;margin:4px 0}"
    ".perfkit-tuner td,.perfkit-tuner th{padding:0 1.6em 0 0;vertical-align:top}"
    ".perfkit-tuner table+p{margin:0;line-height:1.5}"
    ".perfkit-tuner th{border-bottom:1px solid #8888}</style>"
)


class RuleView(View):
    """All that a function's tuner has."""

    def __init__(self, model: RuleModel) -> None:
        super().__init__(model)
        self._rule_model = model
        self.run = self._button("Run", "Measure all that a rule may choose", model.start)
        self.run.button_style = "primary"
        self.steps: list[ThresholdSlider] = []
        self._step_rows = widgets.VBox()
        self.regret = widgets.HTML(layout={"margin": "0 0 0 8px"})
        self.use_best = self._button("Use best", "Move to the fitted rule", model.use_best)
        apply, save = (partial(self._if_accepted, action) for action in (model.apply, model.save))
        self.apply = self._button("Apply", "Use this rule in this process", apply)
        self.save = self._button("Save", "Apply, and store it for this machine", save)
        self.reset = self._button("Reset", "Return to the untuned rule", model.reset)
        self.status.layout = {"flex": "1 1 10em", "margin": "0 0 0 8px"}
        self.rules, self.verdict = widgets.HTML(), widgets.HTML()
        choices, sliders, extras = self._own_controls()
        self.box.children = [
            row(*choices, self.run, self.stop, self.progress),
            self.picture,
            self._step_rows,
            *sliders,
            row(self.use_best, self.apply, self.save, self.reset, self.regret, self.status),
            self.error,
            self.verdict,
            self.rules,
            *extras,
        ]
        model.observe(self._follow)
        self._follow()

    def _own_controls(self) -> tuple[list[Any], list[Any], list[Any]]:
        """Those before Run, below the sliders, and at the end."""
        return [widgets.HTML(words([self._rule_model.title]))], [], []

    def _follow(self, _change: object = None) -> None:
        model = self._rule_model
        starts, span = model.starts, model.work_range
        with self._setting_controls():
            for index in range(len(self.steps), len(starts)):
                self.steps.append(ThresholdSlider(partial(model.move, index), self))
            for step, (choice, work) in zip(self.steps, starts, strict=False):
                step.show(f"{choice} from", work, span, model.unit, self._name_width())
            self._step_rows.children = [step.box for step in self.steps[: len(starts)]]
        controls = [part for step in self.steps for part in (step.slider, step.exact)]
        for control in (self.run, self.apply, self.save, self.reset, *controls):
            control.disabled = model.running
        self.use_best.disabled = model.running or model.best is None
        self.picture.value = model.picture
        self.regret.value = words([model.regret])
        self.rules.value = _table(model.comparison) + words(filter(None, [model.note]))
        self.verdict.value = words(model.findings, model.warnings)
        self._follow_news()

    def _thresholds(self) -> list[ThresholdSlider]:
        return self.steps[: len(self._rule_model.starts)]

    def _if_accepted(self, action: Callable[[], object]) -> None:
        for threshold in self._thresholds():
            threshold.require_accepted()
        action()

    def _name_width(self) -> float:
        longest = max((len(str(choice)) for choice, _ in self._rule_model.starts), default=0)
        return min(max(11, 4 + 0.6 * longest), 34)


class TunerView(RuleView):
    """An operation's tuner also chooses what to tune, and has the threshold for lone calls."""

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
        return choices, [self.wake.box], [row(self.all_rules), self.overview]

    def _thresholds(self) -> list[ThresholdSlider]:
        return super()._thresholds() + [self.wake] * (self._model.threads > 1)

    def _follow(self, _change: object = None) -> None:
        model, wake = self._model, self.wake
        with self._setting_controls():
            self.operation.value = model.operation
            if model.dtype in model.dtypes:
                offer(self.dtype, model.dtypes, model.dtype)
            self.threads.value = model.threads
            span, width = model.work_range, self._name_width()
            wake.show("lone calls wake from", model.wake, span, model.unit, width)
        wake.box.layout.display = None if model.threads > 1 else "none"
        for control in (self.operation, self.dtype, self.threads, wake.slider, wake.exact):
            control.disabled = model.running
        self.overview.value = _table(model.overview) if self.all_rules.value else ""
        super()._follow()


def _table(sheet: Sheet | None) -> str:
    return _TABLE_STYLE + sheet._repr_html_() if sheet else ""
