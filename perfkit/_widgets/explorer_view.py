"""The explorer's controls. They hold no state of their own, and only link to the model."""

import html
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython

from perfkit._plots.display import words
from perfkit._results.units import format_size
from perfkit._widgets import explorer_trial as trial
from perfkit._widgets.explorer_model import VIEWS, ExplorerModel

_LABEL = {"description_width": "initial"}
_LITERAL = 'class="tex2jax_ignore mathjax_ignore"'
_CODES = {
    "none": None,
    "this threshold, Python": ("python", False),
    "this threshold, C": ("c", False),
    "every crossover, Python": ("python", True),
    "every crossover, C": ("c", True),
}
# Browsers lend the clipboard only to secure pages, so the text is also left selected.
_COPY = (
    "const code = this.nextElementSibling; getSelection().selectAllChildren(code);"
    "navigator.clipboard?.writeText(code.textContent).then(() => this.textContent = 'Copied')"
)
_STYLE = """<style>
.perfkit-explorer table {border-collapse: collapse; line-height: 1.5}
.perfkit-explorer td, .perfkit-explorer th {padding: 0 0.7em}
.perfkit-explorer .noUi-handle:focus {outline: 2px solid var(--jp-brand-color1, #0072B2)}
</style>"""


class ExplorerView:
    def __init__(self, model: ExplorerModel) -> None:
        self._model = model
        self._following = False  # a control is being set from the model, not by a person

        self.kernels = {label: self._checkbox(label) for label in model.labels}
        self.view = self._choice("View", model.set_view, VIEWS)
        self.baseline = self._choice("Baseline", model.set_baseline)
        self.zoom = self._choice("Zoom", self._zoom_to)
        self.more = self._button("Measure more", "Add timings at the sizes in view", model.start)
        self.stop = self._button("Stop", "Stop, and keep what was measured", model.stop)
        self.progress = widgets.FloatProgress(max=1, layout={"flex": "1 1 4em", "width": "auto"})
        self.picture = widgets.Image(format="png", layout={"width": "100%", "margin": "4px 0"})

        axes = [(model.map.ylabel, "y"), (model.map.xlabel, "x")] if model.map else []
        self.held = self._choice("Hold", model.slice_at, axes)
        self.cut = self._slider("Slice", lambda i: model.slice_at(model.held, model.cuts[i]))
        self.size = self._slider("Values at", lambda i: model.set_size(model.sizes[i]))
        self.cut_text, self.size_text = (widgets.Label(layout={"width": "8em"}) for _ in "12")

        self.below = self._choice("Run", partial(model.set_side, 0))
        self.above = self._choice("and then", partial(model.set_side, 1))
        self.only_pair = self._button(
            "Only this pair", "Hide the other kernels", lambda: model.show_only(model.pair)
        )
        self.slider = self._slider(
            "Threshold", lambda i: model.set_threshold(model.scale.work_at(i))
        )
        self.slider.max = trial.NOTCHES
        self.exact = self._text("exactly", "", "12em")
        self._on_input(self.exact, lambda text: model.set_threshold(trial.parse(text)))
        self.best = self._button("Use best", "The round value of least regret", model.use_best)

        kinds = [
            name
            for name, kind in _CODES.items()
            if len(model.results) == 1 or not kind or not kind[1]
        ]
        self.language = self._choice("Code", lambda _: self._follow(), kinds)
        self.file = self._text("File", "figure.png", "16em")
        self.save = self._button(
            "Save figure", "As .png or .svg", lambda: model.save(self.file.value, overwrite=False)
        )
        self.status, self.error, self.readings, self.costs, self.code, self.verdict = (
            widgets.HTML() for _ in range(6)
        )
        self._trial = widgets.VBox(
            [
                _row(self.below, self.above, self.only_pair),
                _row(self.slider, self.exact, self.best),
                self.costs,
            ]
        )
        self.box = widgets.VBox(
            [
                _row(widgets.HTML(f"{_STYLE}Show"), *self.kernels.values()),
                _row(self.view, self.baseline, self.zoom, self.more, self.stop, self.progress),
                self.picture,
                *([_row(self.held, self.cut, self.cut_text)] if model.map else []),
                self._trial,
                _row(self.size, self.size_text),
                self.readings,
                _row(self.language, self.file, self.save),
                self.error,
                self.status,
                self.code,
                self.verdict,
            ],
            layout={"max_width": "960px"},
        )
        self.box.add_class("perfkit-explorer")
        model.observe(self._follow, ["revision", "running"])
        model.observe(self._follow_news, ["progress", "status", "error"])
        model.observe(self._watch_cells, "running")
        self._follow()

    def _follow(self, _change: object = None) -> None:
        """Show the model. Widgets send only the values that changed."""
        model = self._model
        self.picture.value = model.picture
        self._following = True
        try:
            self._follow_choices()
            self._follow_sliders()
        finally:
            self._following = False

        controls = [*self.kernels.values(), self.view, self.baseline, self.zoom, self.size]
        controls += [self.below, self.above, self.slider, self.exact, self.best, self.language]
        for control in (*controls, self.save):
            control.disabled = model.running
        self.only_pair.disabled = model.running or len(model.visible) < 3
        self.more.disabled = model.running or bool(model.obstacle)
        self.stop.disabled = not model.running
        self.progress.layout.visibility = "visible" if model.running else "hidden"
        self._trial.layout.display = None if model.pair else "none"
        self.readings.value = self._readings()
        costs = model.costs
        self.costs.value = words([" ".join(costs)] if len(costs) == 2 else costs)
        self.code.value = self._code()
        self.verdict.value = words(model.findings, model.warnings)
        self._follow_news()

    def _follow_news(self, _change: object = None) -> None:
        model = self._model
        self.progress.value = model.progress
        news = [model.status, model.obstacle and f"Measure more is off. {model.obstacle}"]
        self.status.value = f'<div role="status">{words(filter(None, news))}</div>'
        self.error.value = _alert(model.error) if model.error else ""

    def _follow_choices(self) -> None:
        model = self._model
        for label, box in self.kernels.items():
            box.value = label in model.visible
        self.view.value = model.view
        _offer(self.baseline, model.visible, model.baseline)
        if model.pair:
            _offer(self.below, model.visible, model.pair[0])
            _offer(self.above, model.visible, model.pair[1])
        several = len(model.results) > 1
        spots = [
            (f"{name}: " * several + f"{format_size(c.size)}, {c.below} to {c.above}", place)
            for place, (name, c) in enumerate(model.spots)
        ]
        chosen = model.spots.index(model.zoom) if model.zoom else -1
        _offer(self.zoom, (("all sizes", -1), *spots), chosen)

    def _follow_sliders(self) -> None:
        model = self._model
        if model.map:
            self.held.value = model.held
            self.cut.max = len(model.cuts) - 1
            self.cut.value = model.cuts.index(model.cut)
            self.cut_text.value = format_size(model.cut)
        sizes = model.sizes
        self.size.max = len(sizes) - 1
        self.size.value = sizes.index(model.size)
        self.size_text.value = format_size(model.size)
        # A slider that already means this threshold may be under a moving mouse.
        if model.pair and (scale := model.scale).work_at(self.slider.value) != model.threshold:
            self.slider.value = scale.notch_of(model.threshold)
        self.exact.value = trial.as_text(model.threshold)

    def _readings(self) -> str:
        readings, parts = self._model.readings, []
        for name, table in readings.items():
            if len(readings) > 1:
                parts.append(words([f"{name}, at {format_size(table.rows[0].size)}:"]))
            parts.append(table._repr_html_())
        return f'<div {_LITERAL} style="max-height:22em;overflow:auto">{"".join(parts)}</div>'

    def _code(self) -> str:
        if (kind := _CODES[self.language.value]) is None:
            return ""
        try:
            code = self._model.code(*kind)
        except ValueError as error:
            return _alert(str(error))
        layout = "line-height:1.35;max-height:20em;overflow:auto;white-space:pre-wrap;margin:4px 0"
        return (
            f'<button class="jupyter-button" onclick="{_COPY}">Copy</button>'
            f'<pre {_LITERAL} tabindex="0" style="{layout}">{html.escape(code)}</pre>'
        )

    def _zoom_to(self, place: int) -> None:
        self._model.zoom_to(None if place < 0 else self._model.spots[place])

    def _watch_cells(self, change: Any) -> None:
        """A cell that runs during a sweep competes with it for the processor."""
        shell = get_ipython()
        if shell is not None:
            switch = shell.events.register if change.new else shell.events.unregister
            switch("pre_run_cell", self._cell_started)

    def _cell_started(self, _info: object) -> None:
        self._model.note_disturbance()

    def _checkbox(self, label: str) -> Any:
        def toggle(wanted: bool) -> None:
            others = [other for other in self._model.visible if other != label]
            self._model.show_only([*others, label] if wanted else others)

        layout = {"width": "auto", "max_width": "24em", "margin": "2px 8px"}
        box = widgets.Checkbox(True, description=label, indent=False, layout=layout)
        box.add_class("tex2jax_ignore").add_class("mathjax_ignore")
        self._on_input(box, toggle)
        return box

    def _choice(self, description: str, action: Callable[[Any], None], options: Any = ()) -> Any:
        layout = {"width": "auto", "max_width": "19em", "margin": "2px 12px 2px 2px"}
        choice = widgets.Dropdown(
            description=description, options=options, style=_LABEL, layout=layout
        )
        self._on_input(choice, action)
        return choice

    def _slider(self, description: str, action: Callable[[int], None]) -> Any:
        layout = {"flex": "1 1 20em", "width": "auto"}
        slider = widgets.IntSlider(
            description=description, readout=False, style=_LABEL, layout=layout
        )
        self._on_input(slider, action)
        return slider

    def _text(self, description: str, value: str, width: str) -> Any:
        return widgets.Text(
            value,
            description=description,
            continuous_update=False,
            style=_LABEL,
            layout={"width": width},
        )

    def _button(self, text: str, tooltip: str, action: Callable[[], Any]) -> Any:
        button = widgets.Button(description=text, tooltip=tooltip, layout={"width": "auto"})
        button.on_click(lambda _: self._model.attempt(action))
        return button

    def _on_input(self, control: Any, action: Callable[[Any], None]) -> None:
        def changed(change: Any) -> None:
            if not self._following:
                self._model.attempt(partial(action, change.new))
                if self._model.error and control is not self.exact:
                    self._follow()  # the control must not show a choice that was refused

        control.observe(changed, "value")


def _offer(dropdown: Any, options: tuple[Any, ...], value: Any) -> None:
    if tuple(dropdown.options) != options:
        dropdown.options = options
    dropdown.value = value


def _row(*children: Any) -> Any:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def _alert(message: str) -> str:
    layout = "border-left:3px solid #D55E00;padding-left:0.6em;line-height:1.45"
    return (
        f'<div role="alert" {_LITERAL} style="{layout}"><b>Error:</b> {html.escape(message)}</div>'
    )
