"""What every widget's plot shows: which kernels, which sizes, and how wide. No widget is here."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import traitlets

from perfkit._plots.maps import Window
from perfkit._plots.panels import Look
from perfkit._plots.picture import Picture
from perfkit._plots.pointers import Pointers
from perfkit._plots.scene import overlay, scene
from perfkit._results.calls import Calls
from perfkit._results.wording.answer import Answer
from perfkit._widgets import cells, turns

WIDEST, NARROWEST = 960, 320  # pixels


class PlotModel(traitlets.HasTraits):
    """A subclass gives its `name`, `names`, `measured_sizes`, `answer` and `_new_picture`.

    `revision` rises with every change, once `scene` and `overlay` show it.
    """

    name: ClassVar[str]
    calls: Calls | None = None  # which are drawn, and by which rules are judged
    _last_width = WIDEST  # so that the next widget on the page is drawn only once

    revision = traitlets.Int()
    running = traitlets.Bool()
    status = traitlets.Unicode()
    error = traitlets.Unicode()

    def __init__(self) -> None:
        super().__init__()
        self.hidden: frozenset[str] = frozenset()
        self.window: Window | None = None
        self.map_window: tuple[Window, Window] | None = None
        self.width = PlotModel._last_width
        self.scene: dict[str, Any] = {}
        self.overlay: dict[str, Any] = {}
        self.picture: Picture | None = None
        self._is_stale = True
        cells.watch()

    @property
    def names(self) -> Mapping[str, str]:
        """What the legend calls each kernel, by label."""
        raise NotImplementedError

    @property
    def measured_sizes(self) -> Sequence[float]:
        raise NotImplementedError

    @property
    def answer(self) -> Answer:
        raise NotImplementedError

    def attempt(self, action: Callable[[], object]) -> None:
        """Run an action that has no caller to raise to, and keep its error for display."""
        self.error = ""
        try:
            action()
        except Exception as error:
            self.error = " ".join([str(error) or repr(error), *getattr(error, "__notes__", ())])

    def hide(self, labels: Iterable[str]) -> None:
        """These kernels, and no others."""
        hidden = frozenset(labels)
        if self.names.keys() <= hidden:
            raise ValueError("at least one kernel must stay in view")
        self.hidden = hidden
        self._read_hidden()
        self._changed(curves=True)

    def toggle(self, label: str) -> None:
        self.hide(self.hidden ^ {label})

    def zoom(self, low: float = -math.inf, high: float = math.inf) -> None:
        """Out to the nearest measured sizes, so that there is always a curve to see."""
        sizes = self.measured_sizes
        first = max((size for size in sizes[:-1] if size <= low), default=sizes[0])
        last = min((size for size in sizes if size >= high and size > first), default=sizes[-1])
        self.window = None if (first, last) == (sizes[0], sizes[-1]) else (first, last)
        self._changed(curves=True)

    def zoom_map(self, across: Window, up: Window) -> None:
        assert self.picture is not None
        assert self.picture.map is not None
        map_winners = self.picture.map._map_winners
        whole = map_winners.x_ends, map_winners.y_ends
        x, y = (_within(*each) for each in zip((across, up), whole, strict=True))
        self.map_window = None if (x, y) == whole else (x, y)
        self._changed(curves=True)

    def zoom_out(self) -> None:
        self.map_window = None
        self.zoom()

    def pick_size(self, size: float) -> None:
        """A click on the curves."""

    def pick_slice(self, x: float, y: float) -> None:
        """A click on the map."""

    def resize(self, width: int) -> None:
        """Nobody asked for this drawing, so it waits for a cell that may be timing."""
        PlotModel._last_width = self.width = min(max(width, NARROWEST), WIDEST)
        cells.when_idle(self._fit_width)

    def png(self) -> bytes | None:
        """The picture with its pointers."""
        return self.picture.png(self._pointers) if self.picture else None

    def _fit_width(self) -> None:
        if self.picture and self.picture.look.width != self.width:
            self._changed(curves=True)

    def _read_hidden(self) -> None:
        """For a subclass in which more than the picture depends on them."""

    @property
    def _look(self) -> Look:
        return Look(
            self.names, self.width, self.hidden, self.window, self.map_window, calls=self.calls
        )

    @property
    def _pointers(self) -> Pointers:
        return Pointers()

    def _new_picture(self) -> Picture | str:
        """Or what to say in its place."""
        raise NotImplementedError

    def _changed(self, curves: bool = False) -> None:
        self._is_stale |= curves
        turns.draw(self._draw)

    def _draw(self) -> None:
        if self._is_stale:
            self._is_stale = False  # first, since another thread may change something meanwhile
            try:
                made = self._new_picture()
            except BaseException:
                self._is_stale = True
                raise
            self.picture = None if isinstance(made, str) else made
            self.scene = scene(self.picture) if self.picture else {"message": made}
        self.overlay = overlay(self.picture, self._pointers) if self.picture else {}
        self.revision += 1


def _within(window: Window, ends: Window) -> Window:
    low, high = max(window[0], ends[0]), min(window[1], ends[1])
    return (low, high) if low < high else ends
