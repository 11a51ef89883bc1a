"""What the widgets' views share: the controls of a measurement, and how input reaches a model."""

import base64
import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ipywidgets as widgets

from perfkit._plots.display import LITERAL, words
from perfkit._widgets.model import Model

TIGHT_LABEL = {"description_width": "initial"}


class View:
    """Controls hold no state of their own, and only link to the model."""

    def __init__(self, model: Model) -> None:
        self._linked = model
        self._following = False
        self._actions: dict[Any, Callable[[Any], None]] = {}
        self.box = widgets.VBox(layout={"max_width": "960px"})
        self.box.add_class(f"perfkit-{model.name}")
        self.stop = self._button("Stop", "Stop, and keep what was measured", model.stop)
        self.progress = widgets.FloatProgress(max=1, layout={"flex": "1 1 4em", "width": "auto"})
        self.picture = widgets.Image(format="png", layout={"width": "100%", "margin": "4px 0"})
        self.status, self.error = widgets.HTML(), widgets.HTML()

    def bundle(self, text: str, still: bool, **keywords: Any) -> dict[str, Any]:
        """The widget, with its text and a `still` picture for viewers that cannot show widgets."""
        bundle = {**self.box._repr_mimebundle_(**keywords), "text/plain": text}
        if still:
            bundle["image/png"] = base64.b64encode(self._linked.picture).decode("ascii")
        return bundle

    def _news(self) -> list[str]:
        return [self._linked.status]

    def _follow_news(self, _change: object = None) -> None:
        model = self._linked
        self.stop.disabled = not model.measuring
        self.progress.value = model.progress
        self.progress.layout.visibility = "visible" if model.running else "hidden"
        self.status.value = f'<div role="status">{words(filter(None, self._news()))}</div>'
        self.error.value = alert(model.error) if model.error else ""

    @contextmanager
    def _setting_controls(self) -> Iterator[None]:
        """Changes that come from the model, and must not go back to it as a person's."""
        self._following = True
        try:
            yield
        finally:
            self._following = False

    def _on_input(self, control: Any, action: Callable[[Any], None]) -> None:
        def changed(change: Any) -> None:
            if not self._following:
                self._linked.attempt(partial(action, change.new))
                # A control must not show a choice that was refused, but typing stays to be mended.
                if self._linked.error and not isinstance(control, widgets.Text):
                    self._follow()

        control.observe(changed, "value")
        self._actions[control] = action

    def _with_range(self, slider: Any, parent: Any, low: int, high: int) -> Any:
        """A new slider in its place, unless it has this range.

        A browser answers a new range with a value of its own, which would pass for a person's.
        """
        if (slider.min, slider.max) == (low, high):
            return slider
        kept = ("description", "tooltip", "readout", "disabled", "layout", "style")
        new = widgets.IntSlider(low, low, high, **{name: getattr(slider, name) for name in kept})
        self._on_input(new, self._actions.pop(slider))
        parent.children = [new if child is slider else child for child in parent.children]
        slider.close()
        return new

    def _follow(self, _change: object = None) -> None:
        """Show the model. Widgets send only the values that changed."""
        raise NotImplementedError

    def _button(self, text: str, tooltip: str, action: Callable[[], Any]) -> Any:
        layout = {"width": "auto", "min_width": "5em"}
        button = widgets.Button(description=text, tooltip=tooltip, layout=layout)
        button.on_click(lambda _: self._linked.attempt(action))
        return button

    def _choice(self, description: str, action: Callable[[Any], None], options: Any = ()) -> Any:
        layout = {"width": "auto", "max_width": "19em", "margin": "2px 12px 2px 2px"}
        choice = widgets.Dropdown(
            description=description, options=options, style=TIGHT_LABEL, layout=layout
        )
        self._on_input(choice, action)
        return choice


def offer(dropdown: Any, options: tuple[Any, ...], value: Any) -> None:
    if tuple(dropdown.options) != options:
        dropdown.options = options
    dropdown.value = value


def row(*children: Any) -> Any:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def alert(message: str) -> str:
    layout = "border-left:3px solid #D55E00;padding-left:0.6em;line-height:1.45"
    return (
        f'<div role="alert" {LITERAL} style="{layout}"><b>Error:</b> {html.escape(message)}</div>'
    )
