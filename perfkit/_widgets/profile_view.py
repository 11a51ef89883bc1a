"""A profile in a notebook: its source beside its plot, at a size that a person moves."""

import ipywidgets as widgets
import numpy as np

from perfkit._plots import style
from perfkit._plots.listing import listing
from perfkit._plots.pointers import nearest
from perfkit._plots.stack import Stack, stops
from perfkit._results.profiles import wording
from perfkit._results.profiles.profile import Profile
from perfkit._results.wording.answer import Answer, words
from perfkit._results.wording.units import format_size, format_time
from perfkit._widgets.plot_model import PlotModel
from perfkit._widgets.view import View

_PICKING = "".join(
    f'.perfkit-profile:has([data-band="{band}"]:is(:hover, :focus)) path[data-kind="band {band}"]'
    "{opacity: 1; fill: #1f232855}"
    for band in range(style.COLOUR_COUNT)
)


class ProfileModel(PlotModel):
    name = "profile"

    def __init__(self, found: Profile) -> None:
        super().__init__()
        self.found, self.sizes = found, stops(found)
        self.size, self.width = found.n_range[-1].item(), self.width // 2
        self._drawn_width = 0
        self._changed()

    @property
    def answer(self) -> Answer:
        return self.found._answer._replace(tables=[wording.table(self.found)])

    @property
    def reading(self) -> str:
        if self.size > self.found.n_range[-1]:
            return f"Predicted: {self.found.predict(self.size)!r}"
        seconds = format_time(self.found.seconds[nearest(self.found.n_range, self.size)])
        return f"Measured: at {format_size(self.size)}, a call takes {seconds}."

    def pick_size(self, size: float) -> None:
        self.size = self.sizes[nearest(np.array(self.sizes), size)]
        self._changed()

    def drag(self, step: int, panel: int, size: float) -> None:
        self.pick_size(size)

    def nudge(self, step: int, count: int) -> None:
        place = nearest(np.array(self.sizes), self.size) + count
        self.pick_size(self.sizes[min(max(place, 0), len(self.sizes) - 1)])

    def zoom(self, low: float = 0, high: float = 0) -> None:
        """Shares need no closer look."""

    def png(self) -> bytes:
        return Stack(self.found, self.width).file("png")

    def _fit_width(self) -> None:
        self._changed()

    def _draw(self) -> None:
        if self._drawn_width != self.width:
            self._stack, self._drawn_width = Stack(self.found, self.width), self.width
            self.scene = self._stack.scene()
        self.overlay = self._stack.overlay(self.size)
        self.revision += 1


class ProfileView(View):
    def __init__(self, model: ProfileModel) -> None:
        super().__init__(model)
        self._model = model
        self.source, self.reading = widgets.HTML(), widgets.HTML()
        self.source.layout = {"flex": "1 1 28em", "min_width": "0"}
        self.plot.layout = {"flex": "1 1 28em", "min_width": "0"}
        self._plot_line.children, self._plot_line.layout.align_items = (
            [self.source, self.plot],
            None,
        )
        self.size = self._slider(
            "Size", lambda i: model.pick_size(model.sizes[i]), len(model.sizes) - 1
        )
        self.box.children = [self.answer, self._plot_line, self._line(self.size), self._errors]
        self.box.children += (self.reading, self._fold)
        self._link()

    def _follow_controls(self) -> None:
        model = self._model
        self.size.value = nearest(np.array(model.sizes), model.size)
        self.source.value = f"<style>{_PICKING}</style>{listing(model.found, model.size)}"
        self.reading.value = words([model.reading])


def show(found: Profile) -> None:
    if found.lines:
        ProfileView(ProfileModel(found)).show()
    else:
        print(found)
