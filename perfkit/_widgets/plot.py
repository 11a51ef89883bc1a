"""The one interactive plot: it shows a model's picture, and tells the model what a person does."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from perfkit._widgets.plot_model import PlotModel

_HERE = Path(__file__).parent

# The methods that plot.js may call. Those for thresholds exist only where there are some.
_ACTIONS = {"hide", "toggle", "zoom", "zoom_map", "zoom_out", "pick_size", "pick_slice"}
_ACTIONS |= {"drag", "nudge"}


class Plot(anywidget.AnyWidget):
    # As text: for a path, anywidget would start a thread that watches the file.
    _esm = (_HERE / "plot.js").read_text(encoding="utf-8")
    _css = (_HERE / "plot.css").read_text(encoding="utf-8")

    scene = traitlets.Dict().tag(sync=True)
    overlay = traitlets.Dict().tag(sync=True)
    is_locked = traitlets.Bool().tag(sync=True)  # thresholds stay while the model measures
    still = traitlets.Dict().tag(sync=True)  # the output that this one hides: its class and data

    def __init__(self, model: PlotModel, attempt: Callable[[Callable[[], object]], None]) -> None:
        super().__init__(layout={"width": "100%", "margin": "0"})
        self._shown, self._attempt = model, attempt
        self.on_msg(lambda _widget, message, _buffers: self.hear(*message))

    def follow(self) -> None:
        model = self._shown
        with self.hold_sync():
            self.scene, self.overlay, self.is_locked = model.scene, model.overlay, model.running

    def hear(self, action: str, *arguments: Any) -> None:
        if action == "resize":
            self._shown.resize(*arguments)
        elif action in _ACTIONS:
            self._attempt(partial(getattr(self._shown, action), *arguments))
        self.send("done")  # the browser holds back its next wish until now
