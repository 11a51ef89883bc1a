"""A logarithmic slider for one threshold, with a box for an exact value."""

import math
import re
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from perfkit._widgets.tuner_scores import threshold_text

# The slider counts whole notches. A FloatLogSlider would snap an exact threshold to its nearest
# step in the browser, and send that back as if a person had moved it.
_NOTCHES_PER_DECADE = 50


class ThresholdSlider:
    """The last notch means never. `attempt` runs what a person's input asks for."""

    def __init__(
        self, move: Callable[[float], None], attempt: Callable[[Callable[[], None]], None]
    ) -> None:
        self.slider = widgets.IntSlider(
            readout=False,
            style={"description_width": "11em"},
            layout={"flex": "1 1 22em", "width": "auto"},
        )
        self.exact = widgets.Text(
            description="exactly",
            tooltip="A number such as 50,000 or 5e4, or 'never'",
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"width": "13em"},
        )
        self._unit = widgets.Label(layout={"min_width": "7em"})
        self.box = widgets.HBox(
            [self.slider, self.exact, self._unit], layout={"flex_flow": "row wrap"}
        )

        def on_input(control: Any, read: Callable[[Any], float]) -> None:
            control.observe(lambda change: attempt(lambda: move(read(change.new))), "value")

        on_input(self.slider, self._work_at)
        on_input(self.exact, _parse)

    def show(self, name: str, work: float, span: tuple[float, float], unit: str) -> None:
        low, high = map(_notch_of, span)
        with self.slider.hold_trait_notifications():
            self.slider.min, self.slider.max = low, high + 1
        # A slider that already means this threshold may be under a moving mouse.
        if self._work_at(self.slider.value) != work:
            self.slider.value = high + 1 if work == math.inf else min(_notch_of(work), high)
        self.slider.description, self._unit.value = name, unit
        self.exact.value = threshold_text(work)

    def _work_at(self, notch: int) -> float:
        """To three digits: a slider cannot mean more."""
        if notch == self.slider.max:
            return math.inf
        return round(float(f"{10 ** (notch / _NOTCHES_PER_DECADE):.3g}"))


def _notch_of(work: float) -> int:
    return round(_NOTCHES_PER_DECADE * math.log10(max(work, 1)))


def _parse(text: str) -> float:
    """A threshold as typed: 50,000 or 50_000 or 5e4, or never."""
    typed = text.strip().lower()
    # A decimal comma, as in 1,5e4, must not be read as 15e4.
    digits = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", typed)
    try:
        return math.inf if typed == "never" else float(digits)
    except ValueError:
        raise ValueError(
            f"a threshold is a number such as 50,000, or 'never'; got {text!r}"
        ) from None
