"""The tuner's controls."""

from functools import partial

import ipywidgets as widgets

from perfkit._plots.display import words
from perfkit._results.sheet import Sheet
from perfkit._widgets.tuner_model import TunerModel
from perfkit._widgets.tuner_slider import ThresholdSlider
from perfkit._widgets.view import View, offer, row

_TABLE_STYLE = (
    "<style>.perfkit-tuner table{border-collapse:collapse;line-height:1.5;margin:4px 0}"
    ".perfkit-tuner td,.perfkit-tuner th{padding:0 1.6em 0 0;vertical-align:top}"
    ".perfkit-tuner table+p{margin:0;line-height:1.5}"
    ".perfkit-tuner th{border-bottom:1px solid #8888}</style>"
)


class TunerView(View):
    def __init__(self, model: TunerModel) -> None:
        super().__init__(model)
        self._model = model

        self.operation = self._choice(
            "Operation", partial(model.set_trait, "operation"), model.operations
        )
        self.dtype = self._choice("dtype", partial(model.set_trait, "dtype"))
        self.threads = self._choice(
            "Threads", partial(model.set_trait, "threads"), model.thread_counts
        )
        self.run = self._button("Run", "Measure all that a rule may choose", model.start)
        self.run.button_style = "primary"

        self.steps: list[ThresholdSlider] = []
        self._step_rows = widgets.VBox()
        self.wake = ThresholdSlider(model.move_wake, self._on_input)
        self.wake.slider.tooltip = "A call after a pause wakes the threads only from this work"
        self.regret = widgets.HTML(layout={"margin": "0 0 0 8px"})

        self.use_best = self._button(
            "Use best", "Move to the rule with the least regret", model.use_best
        )
        self.apply = self._button("Apply", "Use this rule in this process", model.apply)
        self.save = self._button("Save", "Apply, and store it for this machine", model.save)
        self.reset = self._button("Reset", "Return to the heuristic", model.reset)
        self.status.layout = {"flex": "1 1 10em", "margin": "0 0 0 8px"}
        self.rules, self.verdict = widgets.HTML(), widgets.HTML()
        self.all_rules = widgets.ToggleButton(
            description="All rules",
            tooltip="Every operation's rule, and where it came from",
            layout={"width": "auto"},
        )
        self.overview = widgets.HTML(layout={"max_height": "24em", "overflow": "auto"})
        self._on_input(self.all_rules, lambda _: model.refresh())
        self.all_rules.observe(self._follow, "value")

        self.box.children = [
            row(self.operation, self.dtype, self.threads, self.run, self.stop, self.progress),
            self.picture,
            self._step_rows,
            self.wake.box,
            row(self.use_best, self.apply, self.save, self.reset, self.regret, self.status),
            self.error,
            self.verdict,
            self.rules,
            row(self.all_rules),
            self.overview,
        ]
        model.observe(self._follow)
        self._follow()

    def _follow(self, _change: object = None) -> None:
        model = self._model
        with self._setting_controls():
            self.operation.value = model.operation
            if model.dtype in model.dtypes:
                offer(self.dtype, model.dtypes, model.dtype)
            self.threads.value = model.threads
            self._follow_thresholds()

        controls = [self.operation, self.dtype, self.threads, self.run]
        controls += [self.apply, self.save, self.reset]
        controls += [part for s in (*self.steps, self.wake) for part in (s.slider, s.exact)]
        for control in controls:
            control.disabled = model.running
        self.use_best.disabled = model.running or model.best is None
        self.picture.value = model.picture
        self.regret.value = words([model.regret])
        self.rules.value = _table(model.comparison) + words(filter(None, [model.note]))
        self.overview.value = _table(model.overview) if self.all_rules.value else ""
        self.verdict.value = words(model.findings, model.result.warnings if model.result else ())
        self._follow_news()

    def _follow_thresholds(self) -> None:
        model = self._model
        starts, span = model.starts, model.work_range
        for index in range(len(self.steps), len(starts)):
            self.steps.append(ThresholdSlider(partial(model.move, index), self._on_input))
        for step, (impl, work) in zip(self.steps, starts, strict=False):
            step.show(f"{impl} from", work, span, model.unit)
        self._step_rows.children = [step.box for step in self.steps[: len(starts)]]
        self.wake.show("lone calls wake from", model.wake, span, model.unit)
        self.wake.box.layout.display = None if model.threads > 1 else "none"


def _table(sheet: Sheet | None) -> str:
    return _TABLE_STYLE + sheet._repr_html_() if sheet else ""
