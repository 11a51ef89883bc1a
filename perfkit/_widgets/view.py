"""What all views share: the plot, how input reaches a model, and where its errors show."""

import html
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import Any

import ipywidgets as widgets

from perfkit._results.wording.answer import Answer
from perfkit._results.wording.sheet import LITERAL
from perfkit._widgets.plot import Plot
from perfkit._widgets.plot_model import WIDEST, PlotModel
from perfkit._widgets.still import Still

TIGHT_LABEL = {"description_width": "initial"}


class View:
    """Controls hold no state of their own, and only link to the model."""

    def __init__(self, model: PlotModel) -> None:
        self._linked = model
        self._following: set[int] = set()  # the threads that are setting controls
        self._actions: dict[Any, Callable[[Any], None]] = {}
        self._lines: list[tuple[Any, Any]] = []  # each row, and the place for its errors
        self.box = widgets.VBox(layout={"max_width": f"{WIDEST}px"})
        self.box.add_class("perfkit-widget").add_class(f"perfkit-{model.name}")
        # An error lies over the text that follows its place, so that no button moves.
        self._upper_errors, self._errors = (widgets.HTML().add_class("errors") for _ in "12")
        self.error = self._errors  # the place of the control that was used last
        self.answer, self.details = widgets.HTML().add_class("answer"), widgets.HTML()
        self._fold = widgets.Accordion([self.details])
        self.plot = Plot(model, lambda action: self._attempt(self.plot, action))
        self.still = Still(model, self.plot, self._summary)
        self._plot_line = self._line(self.plot)

    def show(self) -> None:
        self.still.show_after(self.box)

    def _link(self) -> None:
        """Call it once the controls exist."""
        self._linked.observe(self._follow, ["revision", "running"])
        self._linked.observe(self._follow_error, "error")
        self._follow()

    def _follow(self, _change: object = None) -> None:
        """Show the model. Widgets send only the values that changed."""
        self.plot.follow()  # first, since it is what the eye waits for
        self._following.add(get_ident())  # its changes must not pass for a person's
        try:
            self._follow_controls()
            self._follow_answer()
        finally:
            self._following.discard(get_ident())
        self.still.follow()

    def _follow_controls(self) -> None:
        """For a view that has some."""

    def _follow_answer(self) -> None:
        answer = self._linked.answer
        self.answer.value, self.details.value = answer.open_html(), answer.folded_html()
        self._fold.titles = (answer.fold_title,)
        self._fold.layout.display = None if answer.has_more else "none"

    def _summary(self) -> Answer:
        """What a saved notebook keeps beside the picture."""
        return self._linked.answer

    def text(self) -> str:
        return "\n".join(self._summary().lines())

    def _follow_error(self, _change: object = None) -> None:
        self.error.value = alert(self._linked.error) if self._linked.error else ""

    def _attempt(self, control: Any, action: Callable[[], object]) -> None:
        self.error.value = ""
        self.error = next(place for line, place in self._lines if control in line.children)
        self._linked.attempt(action)

    def _line(self, *controls: Any, is_upper: bool = False) -> Any:
        """A row of controls. That above the plot has its own place for errors."""
        line = widgets.HBox(controls, layout={"flex_flow": "row wrap", "align_items": "center"})
        self._lines.append((line, self._upper_errors if is_upper else self._errors))
        return line

    def _on_input(self, control: Any, action: Callable[[Any], None]) -> None:
        def changed(change: Any) -> None:
            if get_ident() not in self._following:
                self._attempt(control, partial(action, change.new))
                if self._linked.error:  # a control must not show a choice that was refused
                    self._follow()

        control.observe(changed, "value")
        self._actions[control] = action

    def _with_range(self, slider: Any, high: int) -> Any:
        """A new slider in its place, unless it has this range.

        A browser answers a new range with a value of its own, which would pass for a person's.
        """
        if slider.max == high:
            return slider
        kept = ("description", "tooltip", "readout", "disabled", "layout", "style")
        new = widgets.IntSlider(0, 0, high, **{name: getattr(slider, name) for name in kept})
        self._on_input(new, self._actions.pop(slider))
        for line, _ in self._lines:
            line.children = [new if child is slider else child for child in line.children]
        slider.close()
        return new

    def _button(self, text: str, tooltip: str, action: Callable[[], Any]) -> Any:
        layout = {"width": "auto", "min_width": "5em"}
        button = widgets.Button(description=text, tooltip=tooltip, layout=layout)
        button.on_click(lambda _: self._attempt(button, action))
        return button

    def _choice(self, description: str, action: Callable[[Any], None], options: Any = ()) -> Any:
        layout = {"width": "auto", "max_width": "21em", "margin": "2px 12px 2px 2px"}
        choice = widgets.Dropdown(
            description=description, options=options, style=TIGHT_LABEL, layout=layout
        )
        self._on_input(choice, action)
        return choice

    def _slider(self, description: str, action: Callable[[int], None], high: int = 0) -> Any:
        layout = {"flex": "1 1 18em", "width": "auto"}
        slider = widgets.IntSlider(
            max=high, description=description, readout=False, style=TIGHT_LABEL, layout=layout
        )
        self._on_input(slider, action)
        return slider


def text_box(description: str, width: str, **options: Any) -> Any:
    return widgets.Text(
        description=description,
        continuous_update=False,
        style=TIGHT_LABEL,
        layout={"width": width},
        **options,
    )


def offer(dropdown: Any, options: tuple[Any, ...], value: Any) -> None:
    if tuple(dropdown.options) != options:
        dropdown.options = options
    dropdown.value = value


def alert(message: str) -> str:
    layout = "border-left:3px solid #D55E00;padding-left:0.6em;line-height:1.45"
    return (
        f'<div role="alert" {LITERAL} style="{layout}"><b>Error:</b> {html.escape(message)}</div>'
    )
