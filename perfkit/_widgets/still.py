"""A widget's last picture and numbers, in an ordinary output that a saved notebook keeps.

A notebook that is opened without its kernel cannot show a widget. So each is followed by this
output. A live plot hides it, and it hides a widget that has not come to life or lost its kernel.
"""

import uuid
from collections.abc import Callable
from typing import Any

import IPython.display

from perfkit._plots.display import PIXELS_PER_INCH, bundle
from perfkit._results.wording.answer import Answer
from perfkit._widgets import cells, turns
from perfkit._widgets.plot import Plot
from perfkit._widgets.plot_model import PlotModel

_HIDING = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .perfkit-still)"
    ":not(:has(.perfkit-widget:not(.jupyter-widgets-disconnected))) {display: none}</style>"
)

_display: Any = IPython.display.display


class Still:
    def __init__(self, model: PlotModel, plot: Plot, summary: Callable[[], Answer]) -> None:
        self.name = f"perfkit-still-{uuid.uuid4().hex}"
        self._model, self._plot, self._summary = model, plot, summary
        plot.still = {"name": self.name}
        self._is_shown = False

    def show_after(self, widget: Any) -> None:
        # Where widgets cannot be shown, the first output stays empty.
        _display({**widget._repr_mimebundle_(), "text/plain": ""}, raw=True)
        with turns.drawing():
            _display(self._bundle(), raw=True, display_id=self.name)
        self._is_shown = True

    def follow(self) -> None:
        """Soon, so that a drag does not wait for it."""
        if self._is_shown and not self._model.running:
            cells.when_idle(self.update)

    def update(self) -> None:
        _display(data := self._bundle(), raw=True, display_id=self.name, update=True)
        # A reloaded page no longer routes that update, so the plot writes it into the notebook too.
        self._plot.still = {"name": self.name, "data": data}

    def _bundle(self) -> dict[str, str]:
        answer, png = self._summary(), self._model.png()
        found = {"text/html": answer.html(), "text/plain": (text := "\n".join(answer.lines()))}
        if png:
            inches = self._model.width / PIXELS_PER_INCH
            found = bundle(png, inches, "Plot of the timings", answer, text)
        page = f'<div class="perfkit-still {self.name}">{_HIDING}{found["text/html"]}</div>'
        return {**found, "text/html": page}
