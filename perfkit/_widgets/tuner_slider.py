"""A logarithmic slider for one threshold, with a box for an exact value."""

import math
from collections.abc import Callable

import ipywidgets as widgets

from perfkit._widgets import threshold_text
from perfkit._widgets.view import TIGHT_LABEL, View

# The slider counts whole notches. A FloatLogSlider would snap an exact threshold to its nearest
# step in the browser, and send that back as if a person had moved it.
_NOTCHES_PER_DECADE = 50


class ThresholdSlider:
    """The last notch means never."""

    def __init__(self, move: Callable[[float], None], view: View) -> None:
        self._move, self._view = move, view
        self._shown = math.nan
        self._refusal: tuple[str, Exception] | None = None  # what the box holds, and why
        self.slider = widgets.IntSlider(
            readout=False,
            layout={"flex": "1 1 22em", "width": "auto"},
        )
        self.exact = widgets.Text(
            description="exactly",
            tooltip="A number such as 50,000, 50k or 5e4, or 'never'",
            continuous_update=False,
            style=TIGHT_LABEL,
            layout={"width": "13em"},
        )
        self._is_whole = True
        self._unit = widgets.Label(layout={"min_width": "7em"})
        self.box = widgets.HBox(
            [self.slider, self.exact, self._unit], layout={"flex_flow": "row wrap"}
        )
        view._on_input(self.slider, lambda notch: move(self._work_at(notch)))
        view._on_input(self.exact, self._take)

    def require_accepted(self) -> None:
        """Or Save would store a threshold other than the one in the box."""
        if self._refusal:
            raise ValueError(f"{self.slider.description}: {self._refusal[1]}")

    def show(self, name: str, work: float, span: tuple[float, float], unit: str, em: float) -> None:
        """`em` is the width for the name."""
        self.slider.style.description_width = f"{em:.0f}em"
        low, high = map(_notch_of, span)
        self._is_whole = isinstance(span[0], int)
        self.slider = self._view._with_range(self.slider, self.box, low, high + 1)
        # A slider that already means this threshold may be under a moving mouse.
        if self._work_at(self.slider.value) != work:
            self.slider.value = (
                high + 1 if work == math.inf else min(_notch_of(max(work, span[0])), high)
            )
        self.slider.description, self._unit.value = name, unit
        if work != self._shown:  # until then, refused text stays to be mended
            self._shown, self._refusal = work, None
        self.exact.value = self._refusal[0] if self._refusal else threshold_text.as_text(work)

    def _take(self, text: str) -> None:
        self._refusal = None
        try:
            self._move(threshold_text.parse(text))
        except ValueError as error:
            self._refusal = text, error
            raise

    def _work_at(self, notch: int) -> float:
        """To three digits: a slider cannot mean more."""
        if notch == self.slider.max:
            return math.inf
        work = float(f"{10 ** (notch / _NOTCHES_PER_DECADE):.3g}")
        return round(work) if self._is_whole else work


def _notch_of(work: float) -> int:
    return round(_NOTCHES_PER_DECADE * math.log10(work))
