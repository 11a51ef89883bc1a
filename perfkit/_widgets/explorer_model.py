"""The explorer's state and logic, with no widget in sight."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import traitlets

from perfkit._machine.files import write_atomically
from perfkit._measure import Event, resuming
from perfkit._plots.exploring import ExplorerPicture, Pointers, nearest
from perfkit._plots.panels import Look, Panel
from perfkit._plots.series import VIEWS
from perfkit._results import Result, ResultWarning
from perfkit._results.exporting import export
from perfkit._results.map import Map
from perfkit._results.regret import checked_threshold
from perfkit._results.table import Table, tabulate
from perfkit._results.units import format_size
from perfkit._rules.fitting import TOLERANCE
from perfkit._widgets import explorer_spots as spots
from perfkit._widgets import explorer_trial as trial
from perfkit._widgets import turns
from perfkit._widgets.explorer_data import map_of_only, named_results, only
from perfkit._widgets.model import Model

_OVERLAP = ResultWarning(
    "Another cell ran while more was measured, and may have slowed it. Sweep anew.", "noise"
)


class ExplorerModel(Model):
    """Results or a map, and how they are looked at. `revision` rises with every change."""

    name = "explorer"

    revision = traitlets.Int()

    def __init__(self, data: Any, budget: float) -> None:
        super().__init__(budget)
        self.map = data if isinstance(data, Map) else None
        self.held = "y"  # the axis of a map on which the slice has one value
        self.cut = self.cuts[len(self.cuts) // 2] if self.map else math.nan
        self.results = self._slice() if self.map else named_results(data)
        self.labels = tuple(dict.fromkeys(k for r in self.results.values() for k in r.labels))
        self.visible = self.labels
        self.view, self.baseline = "time", self.labels[0]
        self.zoom: spots.Spot | None = None
        self.window: spots.Window | None = None
        self.pair: tuple[str, str] | None = None
        self.threshold = math.inf

        self._chosen: tuple[tuple[str, str], float] | None = None  # by a person
        self._drawn: ExplorerPicture | None = None
        self._slice_moved = False
        self._read()
        self._read_map()
        self.size = self.spots[0].crossover.size if self.spots else self.sizes[-1]
        self._changed()

    @property
    def cuts(self) -> list[float]:
        """The values at which the map can be sliced."""
        assert self.map is not None
        return list((self.map.y_range if self.held == "y" else self.map.x_range).tolist())

    @property
    def sizes(self) -> list[float]:
        """The measured sizes in view."""
        low, high = self._in_view
        every = {size for result in self.results.values() for size in result.n_range.tolist()}
        return sorted(size for size in every if low <= size <= high)

    @property
    def scale(self) -> trial.Scale:
        """The work in view."""
        low, high = self._in_view
        each = [r.work[(low <= r.n_range) & (r.n_range <= high)] for r in self.results.values()]
        work = np.concatenate(each)
        if (work > 0).any():
            work = work[work > 0]
        return trial.Scale(work.min().item(), work.max().item())

    @property
    def findings(self) -> list[str]:
        several = self.map is not None or len(self.results) > 1
        own = [f"{name}: " * several + result.verdict for name, result in self.shown.items()]
        return [*own, f"The whole map: {self._shown_map.verdict}"] if self._shown_map else own

    @property
    def warnings(self) -> list[str]:
        if self.map is not None:
            return list(self.map.warnings)
        several = len(self.results) > 1
        return [f"{n}: " * several + w for n, r in self.results.items() for w in r.warnings]

    @property
    def costs(self) -> list[str]:
        return trial.costs(self.results, self.threshold, *self.pair) if self.pair else []

    @property
    def readings(self) -> dict[str, Table]:
        """For each result, its rows at the measured size that is nearest to `size`."""
        found = {}
        for name, result in self.shown.items():
            base = result.labels.index(self.baseline) if self.baseline in result.labels else None
            if (name, base) not in self._rows:
                sizes = result.n_range.tolist()
                self._rows[name, base] = tabulate(result._contest, result.labels, sizes, base)
            count = len(result.labels)
            start = nearest(result, self.size) * count
            found[name] = Table(self._rows[name, base][start : start + count], result.xlabel)
        return found

    @property
    def obstacle(self) -> str:
        """Why no more can be measured; empty if it can."""
        if self.map is not None:
            return "A map cannot be added to: run sweep2d over a smaller range."
        candidates = [self.results[self.zoom.name]] if self.zoom else self.results.values()
        if not any(map(resuming.can_resume, candidates)):
            return (
                "Loaded or copied timings come without their kernels: sweep here to measure more."
            )
        return "" if self.zoom or len(self.results) == 1 else "Zoom to a crossover first."

    def show_only(self, labels: Any) -> None:
        wanted = [_known(label, self.labels) for label in labels]
        if not wanted:
            raise ValueError("at least one kernel must stay in view")
        self._require_idle()
        self.visible = tuple(label for label in self.labels if label in wanted)
        if self.baseline not in self.visible:
            self.baseline = self.visible[0]
        self._read()
        self._read_map()
        self._changed(curves=True)

    def set_view(self, view: str) -> None:
        self.view = _known(view, VIEWS)
        self._changed(curves=True)

    def set_baseline(self, label: str) -> None:
        self.baseline = _known(label, self.visible)
        self._changed(curves=self.view == "ratio")

    def set_side(self, side: int, label: str) -> None:
        """Choose the kernel below (0) or above (1) the threshold. The other one swaps the two."""
        self._require_idle()
        pair = list(self._require_pair())
        if _known(label, self.visible) == pair[1 - side]:
            pair[1 - side] = pair[side]
        pair[side] = label
        self._chosen = (pair[0], pair[1]), self.threshold
        self._read()
        self._changed(curves=self.window is not None)

    def set_size(self, size: float) -> None:
        self.size = size
        self._changed()

    def set_threshold(self, work: float) -> None:
        self._chosen = self._require_pair(), checked_threshold("a threshold", work)
        self.threshold = self._chosen[1]
        self._changed()

    def use_best(self) -> None:
        self.set_threshold(trial.best(self.results, *self._require_pair()))

    def zoom_to(self, spot: spots.Spot | None) -> None:
        self._require_idle()
        self.zoom, self.window = spot, None
        if spot is not None:
            self.window = spots.window_around(spot.crossover, self.results[spot.name])
            self.size = spot.crossover.size
        self._changed(curves=True)

    def slice_at(self, held: str, value: float | None = None) -> None:
        """Hold the map's "x" or "y" at a measured value, by default the middle one."""
        turned, self.held = held != self.held, _known(held, ("x", "y"))
        self.cut = self.cuts[len(self.cuts) // 2] if value is None else value
        self.results = self._slice()
        self.zoom = self.window = None
        if turned:
            self.pair = self._chosen = None  # the threshold counted something else
        self._read()
        self._slice_moved = True
        self._changed(curves=turned)

    def code(self, language: str = "python", measured: bool = False) -> str:
        """The threshold on trial or, with `measured`, every change of the fastest kernel."""
        _known(language, ("python", "c"))
        if not measured:
            return trial.source(self.results, self.threshold, *self._require_pair(), language)
        if len(self.results) > 1:
            raise ValueError("each machine has its own crossovers; a threshold can serve them all")
        shown = self._shown_map or next(iter(self.shown.values()))
        return export(shown, language, "choose", "", None, TOLERANCE, self.labels)

    def save(self, path: str | os.PathLike[str], overwrite: bool = True) -> Path:
        file = Path(path).expanduser()
        if (format := file.suffix.lower()[1:]) not in ("png", "svg"):
            raise ValueError(f"cannot save {str(path)!r}: the name must end in .png or .svg")
        if not overwrite and file.exists():
            raise FileExistsError(f"{file} exists already; choose another name")
        with turns.timing():  # keeps out both sweeps and other drawing
            write_atomically(file, self._new_picture().file(self._pointers, format))
        self.status = f"Saved {file.resolve()}"
        return file

    @property
    def _in_view(self) -> spots.Window:
        return self.window or (-math.inf, math.inf)

    def _require_pair(self) -> tuple[str, str]:
        if self.pair is None:
            raise ValueError("a threshold needs two kernels in view, and more than one size")
        return self.pair

    def _slice(self) -> dict[str, Result]:
        assert self.map is not None
        label = self.map.ylabel if self.held == "y" else self.map.xlabel
        return {f"{label} = {format_size(self.cut)}": self.map.slice(**{self.held: self.cut})}

    def _read_map(self) -> None:
        self._shown_map = self.map and map_of_only(self.map, self.visible)

    def _read(self) -> None:
        """Work out what follows from the results, the kernels in view and the pair."""
        parts = {name: only(result, self.visible) for name, result in self.results.items()}
        self.shown = {name: part for name, part in parts.items() if part is not None}
        self._rows: dict[tuple[str, int | None], Any] = {}
        if self._chosen and set(self._chosen[0]) <= set(self.visible):
            self.pair, self.threshold = self._chosen
        elif self.pair is None or not set(self.pair) <= set(self.visible):
            self._choose_pair()
        self.spots = spots.of_fastest(self.shown)
        self.spots += spots.of_pair(self.shown, self.pair) if self.pair else []
        self.zoom = self.zoom and spots.successor(self.zoom, self._in_view, self.spots)
        self.window = self.window if self.zoom else None

    def _choose_pair(self) -> None:
        self.pair = None
        if len(self.visible) > 1 and any(len(r.n_range) > 1 for r in self.results.values()):
            self.pair, self.threshold = trial.first_pair(self.shown, self.visible), math.inf
            with suppress(ValueError):  # the costs say why there is no best
                self.threshold = trial.best(self.results, *self.pair)

    def _changed(self, curves: bool = False) -> None:
        if curves:
            self._drawn = None
        self.size = min(self.sizes, key=lambda size: abs(size - self.size))
        turns.draw(self._draw)

    @property
    def _pointers(self) -> Pointers:
        on_trial = (self.threshold, *self.pair) if self.pair else None
        return Pointers(self.size, on_trial, (self.held, self.cut) if self.map else None)

    @property
    def _look(self) -> Look:
        return Look(self.labels, self.view, self.baseline, self.window)

    @property
    def _panels(self) -> list[Panel]:
        return [Panel(name, self.shown.get(name)) for name in self.results]

    def _new_picture(self) -> ExplorerPicture:
        return ExplorerPicture(self._panels, self._look, self._shown_map)

    def _draw(self) -> None:
        if self._drawn is None:
            self._drawn = self._new_picture()
        elif self._slice_moved:
            self._drawn.show_slice(self._panels[0], self._look)
        self._slice_moved = False
        self.picture = self._drawn.png(self._pointers)
        self.revision += 1

    def _begin(self, in_background: bool) -> None:
        if self.obstacle:
            raise ValueError(self.obstacle)
        super()._begin(in_background)

    def _measure(self) -> None:
        """Add timings at the sizes in view."""
        name = self.zoom.name if self.zoom else next(iter(self.results))
        old = self.results[name]
        low, high = self._in_view
        outcome = "Nothing was added."
        try:
            with turns.timing():
                self.status = "Measuring…"
                new = resuming.measure_more(old, low, high, self._budget, self._hear)
            if self._overlap and new is not old:
                new = resuming.inherit(replace(new, warnings=(*new.warnings, _OVERLAP)), new)
            self.results = {**self.results, name: new}
            self._read()
            self._changed(curves=True)
            outcome = f"Added {_count(new) - _count(old):,} timings."
        finally:
            self.status = outcome

    def _hear(self, event: Event) -> None:
        self._attend(event)
        turns.pause()


def _known(choice: str, choices: tuple[str, ...]) -> str:
    if choice not in choices:
        raise ValueError(f"{choice!r} is not one of {', '.join(map(repr, choices))}")
    return choice


def _count(result: Result) -> int:
    return sum(len(cell) for row in result.samples for cell in row)
