"""The tuner's controls. They hold no state of their own, and only link to the model."""

import html
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython

from perfkit._plots.display import words
from perfkit._results.sheet import Sheet
from perfkit._widgets.tuner_model import TunerModel
from perfkit._widgets.tuner_slider import ThresholdSlider

_TABLE_STYLE = (
    "<style>.perfkit-tuner table{border-collapse:collapse;line-height:1.5;margin:4px 0}"
    ".perfkit-tuner td,.perfkit-tuner th{padding:0 1.6em 0 0;vertical-align:top}"
    ".perfkit-tuner table+p{margin:0;line-height:1.5}"
    ".perfkit-tuner th{border-bottom:1px solid #8888}</style>"
)


class TunerView:
    def __init__(self, model: TunerModel) -> None:
        self._model = model
        self._following = False  # a control is being set from the model, not by a person

        self.operation = self._choice("operation", "Operation", model.operations, "15em")
        self.dtype = self._choice("dtype", "dtype", model.dtypes, "10em")
        self.threads = self._choice("threads", "Threads", model.thread_counts, "9em")
        self.run = self._button("Run", "Measure all that a rule may choose", model.start, "primary")
        self.stop = self._button("Stop", "Stop, and keep what was measured", model.stop)
        self.progress = widgets.FloatProgress(max=1, layout={"flex": "1 1 6em", "width": "auto"})
        self.picture = widgets.Image(format="png", layout={"width": "100%", "margin": "4px 0"})

        self.steps: list[ThresholdSlider] = []
        self._step_rows = widgets.VBox()
        self.wake = ThresholdSlider(model.move_wake, self._attempt)
        self.wake.slider.tooltip = "A call after a pause wakes the threads only from this work"
        self.regret = widgets.HTML(layout={"margin": "0 0 0 8px"})

        self.use_best = self._button(
            "Use best", "Move to the rule with the least regret", model.use_best
        )
        self.apply = self._button("Apply", "Use this rule in this process", model.apply)
        self.save = self._button("Save", "Apply, and store it for this machine", model.save)
        self.reset = self._button("Reset", "Return to the heuristic", model.reset)
        self.status = widgets.HTML(layout={"flex": "1 1 10em", "margin": "0 0 0 8px"})
        self.error, self.rules, self.verdict = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.all_rules = widgets.ToggleButton(
            description="All rules",
            tooltip="Every operation's rule, and where it came from",
            layout={"width": "auto"},
        )
        self.overview = widgets.HTML(layout={"max_height": "24em", "overflow": "auto"})
        self._on_input(self.all_rules, lambda _: model.refresh())
        self.all_rules.observe(self._follow, "value")

        self.box = widgets.VBox(
            [
                _row(self.operation, self.dtype, self.threads, self.run, self.stop, self.progress),
                self.picture,
                self._step_rows,
                self.wake.box,
                _row(self.use_best, self.apply, self.save, self.reset, self.regret, self.status),
                self.error,
                self.verdict,
                self.rules,
                _row(self.all_rules),
                self.overview,
            ],
            layout={"max_width": "960px"},
        )
        self.box.add_class("perfkit-tuner")
        model.observe(self._follow)
        model.observe(self._watch_cells, "running")
        self._follow()

    def _follow(self, _change: object = None) -> None:
        """Show the model. Widgets send only the values that changed."""
        model = self._model
        self._following = True
        try:
            self.operation.value = model.operation
            if model.dtype in model.dtypes:
                self.dtype.options = model.dtypes
                self.dtype.value = model.dtype
            self.threads.value = model.threads
            self._follow_thresholds()
        finally:
            self._following = False

        controls = [self.operation, self.dtype, self.threads, self.run]
        controls += [self.apply, self.save, self.reset]
        controls += [part for row in (*self.steps, self.wake) for part in (row.slider, row.exact)]
        for control in controls:
            control.disabled = model.running
        self.stop.disabled = not model.running
        self.use_best.disabled = model.running or model.best is None
        self.progress.value = model.progress
        self.progress.layout.visibility = "visible" if model.running else "hidden"
        self.picture.value = model.picture
        self.status.value = f'<div role="status">{words([model.status])}</div>'
        self.error.value = _alert(model.error) if model.error else ""
        self.regret.value = words([model.regret])
        self.rules.value = _table(model.comparison) + words(filter(None, [model.note]))
        self.overview.value = _table(model.overview) if self.all_rules.value else ""
        self.verdict.value = words(model.findings, model.result.warnings if model.result else ())

    def _follow_thresholds(self) -> None:
        model = self._model
        starts, span = model.starts, model.work_range
        for index in range(len(self.steps), len(starts)):
            self.steps.append(ThresholdSlider(partial(model.move, index), self._attempt))
        for row, (impl, work) in zip(self.steps, starts, strict=False):
            row.show(f"{impl} from", work, span, model.unit)
        self._step_rows.children = [row.box for row in self.steps[: len(starts)]]
        self.wake.show("lone calls wake from", model.wake, span, model.unit)
        self.wake.box.layout.display = None if model.threads > 1 else "none"

    def _watch_cells(self, change: Any) -> None:
        """A cell that runs during a sweep competes with it for the processor."""
        shell = get_ipython()
        if shell is not None:
            switch = shell.events.register if change.new else shell.events.unregister
            switch("pre_run_cell", self._cell_started)

    def _cell_started(self, _info: object) -> None:
        self._model.note_disturbance()

    def _choice(self, trait: str, description: str, options: Any, width: str) -> Any:
        dropdown = widgets.Dropdown(
            description=description,
            options=options,
            style={"description_width": "initial"},
            layout={"width": width, "margin": "2px 12px 2px 2px"},
        )
        self._on_input(dropdown, partial(self._model.set_trait, trait))
        return dropdown

    def _button(self, text: str, tooltip: str, action: Callable[[], Any], style: str = "") -> Any:
        button = widgets.Button(
            description=text,
            tooltip=tooltip,
            button_style=style,
            layout={"width": "auto", "min_width": "6em"},
        )
        button.on_click(lambda _: self._model.attempt(action))
        return button

    def _on_input(self, control: Any, action: Callable[[Any], None]) -> None:
        control.observe(lambda change: self._attempt(partial(action, change.new)), "value")

    def _attempt(self, action: Callable[[], None]) -> None:
        if not self._following:
            self._model.attempt(action)


def _row(*children: Any) -> Any:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def _table(sheet: Sheet | None) -> str:
    return _TABLE_STYLE + sheet._repr_html_() if sheet else ""


def _alert(message: str) -> str:
    layout = "border-left:3px solid #D55E00;padding-left:0.6em;line-height:1.45"
    return (
        f'<div role="alert" class="tex2jax_ignore mathjax_ignore" style="{layout}">'
        f"<b>Error:</b> {html.escape(message)}</div>"
    )
