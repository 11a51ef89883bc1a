"""The explorer's controls."""

import html
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from perfkit._plots.display import LITERAL, words
from perfkit._plots.series import VIEWS
from perfkit._results.units import format_size
from perfkit._widgets import explorer_trial as trial
from perfkit._widgets import threshold_text
from perfkit._widgets.explorer_model import ExplorerModel
from perfkit._widgets.view import TIGHT_LABEL, View, alert, offer, row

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


class ExplorerView(View):
    def __init__(self, model: ExplorerModel) -> None:
        super().__init__(model)
        self._model = model

        self.kernels = {label: self._checkbox(label) for label in model.labels}
        self.view = self._choice("View", model.set_view, VIEWS)
        self.baseline = self._choice("Baseline", model.set_baseline)
        self.zoom = self._choice("Zoom", self._zoom_to)
        self.more = self._button("Measure more", "Add timings at the sizes in view", model.start)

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
        self._on_input(self.exact, lambda text: model.set_threshold(threshold_text.parse(text)))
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
        self.readings, self.costs, self.code, self.verdict = (widgets.HTML() for _ in range(4))
        self._trial = widgets.VBox(
            [
                row(self.below, self.above, self.only_pair),
                row(self.slider, self.exact, self.best),
                self.costs,
            ]
        )
        self._cut_row = row(self.held, self.cut, self.cut_text)
        self._size_row = row(self.size, self.size_text)
        self.box.children = [
            row(widgets.HTML(f"{_STYLE}Show"), *self.kernels.values()),
            row(self.view, self.baseline, self.zoom, self.more, self.stop, self.progress),
            self.picture,
            *([self._cut_row] if model.map else []),
            self._trial,
            self._size_row,
            self.readings,
            row(self.language, self.file, self.save),
            self.error,
            self.status,
            self.code,
            self.verdict,
        ]
        model.observe(self._follow, ["revision", "running"])
        model.observe(self._follow_news, ["progress", "status", "error"])
        self._follow()

    def _follow(self, _change: object = None) -> None:
        model = self._model
        self.picture.value = model.picture
        with self._setting_controls():
            self._follow_choices()
            self._follow_sliders()

        controls = [*self.kernels.values(), self.view, self.baseline, self.zoom, self.size]
        controls += [self.below, self.above, self.slider, self.exact, self.best, self.language]
        for control in (*controls, self.save):
            control.disabled = model.running
        self.only_pair.disabled = model.running or len(model.visible) < 3
        self.more.disabled = model.running or bool(model.obstacle)
        self._trial.layout.display = None if model.pair else "none"
        self.readings.value = self._readings()
        costs = model.costs
        self.costs.value = words([" ".join(costs)] if len(costs) == 2 else costs)
        self.code.value = self._code()
        self.verdict.value = words(model.findings, model.warnings)
        self._follow_news()

    def _news(self) -> list[str]:
        obstacle = self._model.obstacle
        return [*super()._news(), obstacle and f"Measure more is off. {obstacle}"]

    def _follow_choices(self) -> None:
        model = self._model
        for label, box in self.kernels.items():
            box.value = label in model.visible
        self.view.value = model.view
        offer(self.baseline, model.visible, model.baseline)
        if model.pair:
            offer(self.below, model.visible, model.pair[0])
            offer(self.above, model.visible, model.pair[1])
        several = len(model.results) > 1
        spots = [
            (f"{name}: " * several + f"{format_size(c.size)}, {c.below} to {c.above}", place)
            for place, (name, c) in enumerate(model.spots)
        ]
        chosen = model.spots.index(model.zoom) if model.zoom else -1
        offer(self.zoom, (("all sizes", -1), *spots), chosen)

    def _follow_sliders(self) -> None:
        model = self._model
        if model.map:
            self.held.value = model.held
            self.cut = self._with_range(self.cut, self._cut_row, 0, len(model.cuts) - 1)
            self.cut.value = model.cuts.index(model.cut)
            self.cut_text.value = format_size(model.cut)
        sizes = model.sizes
        self.size = self._with_range(self.size, self._size_row, 0, len(sizes) - 1)
        self.size.value = sizes.index(model.size)
        self.size_text.value = format_size(model.size)
        # A slider that already means this threshold may be under a moving mouse.
        if model.pair and (scale := model.scale).work_at(self.slider.value) != model.threshold:
            self.slider.value = scale.notch_of(model.threshold)
        self.exact.value = threshold_text.as_text(model.threshold)

    def _readings(self) -> str:
        readings, parts = self._model.readings, []
        for name, table in readings.items():
            if len(readings) > 1:
                parts.append(words([f"{name}, at {format_size(table.rows[0].size)}:"]))
            parts.append(table._repr_html_())
        return f'<div {LITERAL} style="max-height:22em;overflow:auto">{"".join(parts)}</div>'

    def _code(self) -> str:
        if (kind := _CODES[self.language.value]) is None:
            return ""
        try:
            code = self._model.code(*kind)
        except ValueError as error:
            return alert(str(error))
        layout = "line-height:1.35;max-height:20em;overflow:auto;white-space:pre-wrap;margin:4px 0"
        return (
            f'<button class="jupyter-button" onclick="{_COPY}">Copy</button>'
            f'<pre {LITERAL} tabindex="0" style="{layout}">{html.escape(code)}</pre>'
        )

    def _zoom_to(self, place: int) -> None:
        self._model.zoom_to(None if place < 0 else self._model.spots[place])

    def _checkbox(self, label: str) -> Any:
        def toggle(wanted: bool) -> None:
            others = [other for other in self._model.visible if other != label]
            self._model.show_only([*others, label] if wanted else others)

        layout = {"width": "auto", "max_width": "24em", "margin": "2px 8px"}
        box = widgets.Checkbox(True, description=label, indent=False, layout=layout)
        box.add_class("tex2jax_ignore").add_class("mathjax_ignore")
        self._on_input(box, toggle)
        return box

    def _slider(self, description: str, action: Callable[[int], None]) -> Any:
        layout = {"flex": "1 1 20em", "width": "auto"}
        slider = widgets.IntSlider(
            description=description, readout=False, style=TIGHT_LABEL, layout=layout
        )
        self._on_input(slider, action)
        return slider

    def _text(self, description: str, value: str, width: str) -> Any:
        return widgets.Text(
            value,
            description=description,
            continuous_update=False,
            style=TIGHT_LABEL,
            layout={"width": width},
        )
