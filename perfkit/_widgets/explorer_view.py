"""The explorer's controls."""

import html
from functools import partial

import ipywidgets as widgets

from perfkit._results.choosing.regret import describe
from perfkit._results.wording.answer import Answer, words
from perfkit._results.wording.sheet import LITERAL
from perfkit._results.wording.units import format_size
from perfkit._widgets.explorer_model import ExplorerModel
from perfkit._widgets.profile_view import ProfileModel, ProfileView
from perfkit._widgets.trial_view import TrialView
from perfkit._widgets.view import alert, offer, text_box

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
_ALL_SIZES, _DRAGGED = -1, -2  # among the places of the crossovers to zoom to


class ExplorerView(TrialView):
    def __init__(self, model: ExplorerModel) -> None:
        super().__init__(model)
        self._model = model

        self.view = self._choice("View", model.set_view)
        self.baseline = self._choice("Baseline", model.set_baseline)
        self.zoom = self._choice("Zoom", self._zoom_to)
        more = self._measuring(model.start)
        self.more = self._button("Measure more", "", more)

        axes = [(model.map.ylabel, "y"), (model.map.xlabel, "x")] if model.map else []
        self.held = self._choice("Hold", model.slice_at, axes)
        self.cut = self._slider("Slice", lambda i: model.slice_at(model.held, model.cuts[i]))
        self.size = self._slider("Values at", lambda i: model.pick_size(model.sizes[i]))
        self.cut_text, self.size_text = (widgets.Label(layout={"width": "8em"}) for _ in "12")

        self.below = self._choice("Run", partial(model.set_side, 0))
        self.above = self._choice("and then", partial(model.set_side, 1))
        self.only_pair = self._button(
            "Only this pair", "Hide the other kernels", lambda: model.show_only(model.pair or ())
        )

        kinds = [
            name
            for name, kind in _CODES.items()
            if len(model.results) == 1 or not kind or not kind[1]
        ]
        self.language = self._choice("Code", lambda _: self._follow(), kinds)
        self.file = text_box("File", "14em", value="figure.png")
        self.save = self._button(
            "Save figure", "As .png or .svg", lambda: model.save(self.file.value, overwrite=False)
        )
        self.kernel = self._choice(
            "Kernel", lambda _: None, [(n, k) for k, n in model.names.items()]
        )
        profile = self._measuring(lambda: model.profile(self.kernel.value, in_background=True))
        self.profile = self._button("Profile", "Find its dearest line, in about 12 s", profile)
        self._profile_box, self._profiled = widgets.VBox(), model.profiled
        self.readings, self.code = widgets.HTML(), widgets.HTML()
        sides = self._line(self.below, self.above, self.only_pair)
        self._trial = widgets.VBox([sides, self._step_lines, self.regret])
        measuring = (self.budget.text, self.more, self.stop, self.progress)
        if model.map is not None or model.labels[2:]:  # or a click would move the next one's target
            self.answer.layout = {"height": "4.8em", "overflow": "auto"}
        self.box.children = [
            self.answer,
            self._line(self.view, self.baseline, self.zoom, is_upper=True),
            self._upper_errors,
            self._plot_line,
            *([self._line(self.held, self.cut, self.cut_text)] if model.map is not None else []),
            self._trial,
            self._line(self.use_best, self.confirm, *measuring),
            self._errors,
            self.status,
            self._line(self.size, self.size_text),
            self.readings,
            self._line(self.language, self.file, self.save),
            self.code,
            self._fold,
            self._line(self.kernel, self.profile),
            self._profile_box,
        ]
        self._link()

    def _summary(self) -> Answer:
        model, answer = self._model, super()._summary()
        trial = [f"On trial: {describe(model.threshold, *model.pair)}."] if model.pair else []
        details = [*trial, *model.costs, model.trial.confirmation, *answer.details]
        tables = [table._sheet() for table in model.readings.values()]
        at = f"Values at {format_size(model.size)}:"
        return answer._replace(details=[*details, at], tables=tables)

    def _step_name(self, label: str) -> str:
        return "Threshold"

    def _follow_controls(self) -> None:
        super()._follow_controls()
        model = self._model
        self._follow_choices()
        self._follow_sliders()
        controls = [self.view, self.baseline, self.zoom, self.size, self.below, self.above]
        for control in (*controls, self.language, self.save):
            control.disabled = model.running
        self.only_pair.disabled = model.running or len(model.visible) < 3
        self.more.disabled = self.profile.disabled = model.running or bool(model.obstacle)
        self.more.tooltip = model.obstacle or "Add timings at the sizes in view"
        self._trial.layout.display = None if model.pair else "none"
        if (found := model.profiled) and found is not self._profiled:
            self._profiled = found
            shown = ProfileView(ProfileModel(found)).box if found.lines else None
            self._profile_box.children = [shown or widgets.HTML(found._answer.html())]
        self.readings.value = self._readings()
        self.code.value = self._code()

    def _follow_choices(self) -> None:
        model, names = self._model, self._model.names
        offer(self.view, model.views, model.view)
        kernels = tuple((names[label], label) for label in model.visible)
        offer(self.baseline, kernels, model.baseline)
        if model.pair:
            offer(self.below, kernels, model.pair[0])
            offer(self.above, kernels, model.pair[1])
        spots = [("all sizes", _ALL_SIZES)]
        for place, (name, c) in enumerate(model.spots):
            text = f"{format_size(c.size)}, {names[c.below]} to {names[c.above]}"
            spots += [((f"{name}: " if len(model.results) > 1 else "") + text, place)]
        chosen = model.spots.index(model.spot) if model.spot else _ALL_SIZES
        if model.window and not model.spot:
            spots += [(" to ".join(map(format_size, model.window)), chosen := _DRAGGED)]
        offer(self.zoom, tuple(spots), chosen)

    def _follow_sliders(self) -> None:
        model = self._model
        if model.map:
            self.held.value = model.held
            self.cut = self._with_range(self.cut, len(model.cuts) - 1)
            self.cut.value = model.cuts.index(model.cut)
            self.cut_text.value = format_size(model.cut)
        sizes = model.sizes
        self.size = self._with_range(self.size, len(sizes) - 1)
        self.size.value = sizes.index(model.size)
        self.size_text.value = format_size(model.size)

    def _readings(self) -> str:
        readings, parts = self._model.readings, []
        for name, table in readings.items():
            if len(readings) > 1:
                parts.append(words([f"{name}, at {format_size(table.rows[0].size)}:"]))
            parts.append(table._repr_html_())
        layout = "max-height:22em;overflow:auto;white-space:nowrap"
        return f'<div {LITERAL} style="{layout}">{"".join(parts)}</div>'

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
