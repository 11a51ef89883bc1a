"""A box for a number, and a slider with such a box for a threshold."""

from collections.abc import Callable

import ipywidgets as widgets

from perfkit._widgets import threshold_text
from perfkit._widgets.threshold_scale import NEVER, Scale
from perfkit._widgets.view import View, text_box

_TRACK_EM = 18


class NumberBox:
    """Text that was refused stays to be mended, and blocks what would act on the old number."""

    def __init__(self, view: View, take: Callable[[str], None], name: str, tooltip: str) -> None:
        self._take, self._shown = take, ""
        self._refusal: tuple[str, Exception] | None = None  # what the box holds, and why
        self.text = text_box(name, f"{len(name) // 2 + 9}em", tooltip=tooltip)
        view._on_input(self.text, self._typed)

    def require_accepted(self, name: str = "") -> None:
        if self._refusal:
            raise ValueError((f"{name}: " if name else "") + str(self._refusal[1]))

    def show(self, text: str) -> None:
        if text != self._shown:
            self._shown, self._refusal = text, None
        self.text.value = self._refusal[0] if self._refusal else text

    def _typed(self, text: str) -> None:
        self._refusal = None
        try:
            self._take(text)
        except ValueError as error:
            self._refusal = text, error
            raise


class ThresholdSlider:
    """The last notch means never."""

    def __init__(self, move: Callable[[float], None], view: View) -> None:
        self._scale = Scale(1, 1)
        self.slider = view._slider("", lambda notch: move(self._scale.work_at(notch)), NEVER)
        tooltip = "A number such as 50,000, 50k or 5e4, or 'never'"
        self._box = NumberBox(view, lambda t: move(threshold_text.parse(t)), "exactly", tooltip)
        self.exact, self._unit = self._box.text, widgets.Label()
        self.line = view._line(self.slider, self.exact, self._unit)

    def require_accepted(self) -> None:
        """Or Save would store a threshold other than the one in the box."""
        self._box.require_accepted(self.slider.description)

    def show(self, name: str, work: float, scale: Scale, unit: str, em: float) -> None:
        """`em` is the width for the name."""
        self._scale, self.slider.style.description_width = scale, f"{em:.0f}em"
        self.slider.layout.flex = f"1 1 {em + _TRACK_EM:.0f}em"  # the row wraps before it is less
        # A slider that already means this threshold may be under a moving mouse.
        if scale.work_at(self.slider.value) != work:
            self.slider.value = scale.notch_of(work)
        self.slider.description, self._unit.value = name, unit
        self._box.show(threshold_text.as_text(work))
