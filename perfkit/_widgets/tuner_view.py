"""The tuner's controls. They hold no state of their own, and only link to the model."""

import html
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython

from perfkit._plots.display import words
from perfkit._widgets.tuner_model import TunerModel, threshold_text

# The slider counts whole notches. A FloatLogSlider would snap an exact threshold to its nearest
# step in the browser, and send that back as if a person had moved it.
_NOTCHES_PER_DECADE = 50


class TunerView:
    def __init__(self, model: TunerModel) -> None:
        self._model = model
        self._following = False  # a control is being set from the model, not by a person

        self.operation = self._choice("operation", "Operation", model.operations, "15em")
        self.dtype = self._choice("dtype", "dtype", model.dtypes, "10em")
        self.threads = self._choice("threads", "Threads", model.thread_counts, "9em")
        self.run = self._button("Run", "Measure every implementation", model.start, "primary")
        self.stop = self._button("Stop", "Stop, and keep what was measured", model.stop)
        self.progress = widgets.FloatProgress(max=1, layout={"flex": "1 1 6em", "width": "auto"})
        self.picture = widgets.Image(format="png", layout={"width": "100%", "margin": "4px 0"})

        self.slider = widgets.IntSlider(
            description="Threads from",
            readout=False,
            style={"description_width": "initial"},
            layout={"flex": "1 1 20em", "width": "auto"},
        )
        self.exact = widgets.Text(
            description="exactly",
            tooltip="A number such as 50,000 or 5e4, or 'never'",
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"width": "13em"},
        )
        self.unit = widgets.Label()
        self._on_input(self.slider, lambda notch: model.set_trait("threshold", _work_at(notch)))
        self._on_input(self.exact, model.enter_threshold)

        self.use_crossover = self._button(
            "Use crossover", "Move to where threads begin to pay", model.use_crossover
        )
        self.apply = self._button("Apply", "Use this threshold in this process", model.apply)
        self.save = self._button("Save", "Apply, and store it for this machine", model.save)
        self.reset = self._button("Reset", "Return to the heuristic", model.reset)
        self.status = widgets.HTML(layout={"flex": "1 1 20em", "margin": "0 0 0 8px"})
        self.error, self.rules, self.verdict = widgets.HTML(), widgets.HTML(), widgets.HTML()

        self.box = widgets.VBox(
            [
                _row(self.operation, self.dtype, self.threads, self.run, self.stop, self.progress),
                self.picture,
                _row(self.slider, self.exact, self.unit),
                _row(self.use_crossover, self.apply, self.save, self.reset, self.status),
                self.error,
                self.rules,
                self.verdict,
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
            self._follow_threshold()
        finally:
            self._following = False

        for control in (self.operation, self.dtype, self.threads, self.run, self.slider):
            control.disabled = model.running
        for control in (self.exact, self.apply, self.save, self.reset):
            control.disabled = model.running
        self.stop.disabled = not model.running
        self.use_crossover.disabled = model.running or model.crossover is None
        self.progress.value = model.progress
        self.progress.layout.visibility = "visible" if model.running else "hidden"
        self.picture.value = model.picture
        self.status.value = f'<div role="status">{words([model.status])}</div>'
        self.error.value = _alert(model.error) if model.error else ""
        self.rules.value = words(model.rules)
        self.verdict.value = words(model.findings, model.result.warnings if model.result else ())

    def _follow_threshold(self) -> None:
        model = self._model
        low, high = model.work_range
        with self.slider.hold_trait_notifications():
            self.slider.min, self.slider.max = _notch_of(low), _notch_of(high)
        # A slider that already means this threshold may be under a moving mouse.
        if _work_at(self.slider.value) != model.threshold:
            self.slider.value = _notch_of(min(max(model.threshold, low), high))
        self.exact.value = threshold_text(model.threshold)
        self.unit.value = model.unit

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
        def changed(change: Any) -> None:
            if not self._following:
                self._model.attempt(partial(action, change.new))

        control.observe(changed, "value")


def _row(*children: Any) -> Any:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def _notch_of(work: float) -> int:
    return round(_NOTCHES_PER_DECADE * math.log10(work))


def _work_at(notch: int) -> int:
    """To three digits: a slider cannot mean more."""
    return round(float(f"{10 ** (notch / _NOTCHES_PER_DECADE):.3g}"))


def _alert(message: str) -> str:
    layout = "border-left:3px solid #D55E00;padding-left:0.6em;line-height:1.45"
    return (
        f'<div role="alert" class="tex2jax_ignore mathjax_ignore" style="{layout}">'
        f"<b>Error:</b> {html.escape(message)}</div>"
    )
