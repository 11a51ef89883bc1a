"""A plot that grows in a notebook while a sweep runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from perfkit._plots.names import short_names
from perfkit._plots.panels import Panel
from perfkit._plots.picture import Picture
from perfkit._results import Result
from perfkit._results.wording.answer import Answer
from perfkit._widgets import turns
from perfkit._widgets.plot_model import PlotModel
from perfkit._widgets.view import View


class LiveModel(PlotModel):
    name = "live"

    def __init__(self, relative_to: str | int | None = None, **scales: Any) -> None:
        super().__init__()
        self._relative_to, self._scales = relative_to, scales
        self.result: Result | None = None
        self._changed()

    @property
    def names(self) -> dict[str, str]:
        return short_names(self.result.labels if self.result else ())

    @property
    def measured_sizes(self) -> list[float]:
        return list(self.result.n_range.tolist()) if self.result else []

    @property
    def answer(self) -> Answer:
        """Conclusions wait for the end. The front door prints the warnings."""
        is_done = self.result and not self.running
        return self.result._answer._replace(warnings=()) if self.result and is_done else Answer("")

    def show(self, result: Result) -> None:
        """Only the timing thread calls this, between two timings."""
        self.result = result
        self._changed(curves=True)
        turns.pause()

    def _new_picture(self) -> Picture | str:
        if (result := self.result) is None:
            return "Waiting for the first points…"
        look = self._look._replace(**self._scales)
        if self._relative_to is not None:
            baseline = result.labels[result._index(self._relative_to)]
            look = look._replace(view="ratio", baseline=baseline)
        title = ", ".join(
            filter(None, [result.title, "a part of a sweep" if result.interrupted else ""])
        )
        return Picture([Panel(title, result)], look)


class LiveView(View):
    def __init__(self, model: LiveModel) -> None:
        super().__init__(model)
        self.box.children = [self.answer, self._plot_line, self._errors, self._fold]
        self._link()


@contextmanager
def live_plot(**keywords: Any) -> Iterator[Callable[[Result], None]]:
    """A function that redraws one widget. Takes time_unit, relative_to, logx and logy."""
    model = LiveModel(**keywords)
    model.running = True
    view = LiveView(model)
    view.show()
    try:
        with turns.timing(alone=False):
            yield model.show
    finally:
        model.scene = model.scene if model.result else {"message": "Nothing was measured."}
        model.running = False
