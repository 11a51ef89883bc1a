"""The explorer's state and logic, with no widget in sight."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from perfkit._machine.files import write_atomically
from perfkit._measure import Event, resuming
from perfkit._measure.events import Listener
from perfkit._plots.maps import Window
from perfkit._plots.names import contenders_first, short_names
from perfkit._plots.panels import Look, Panel
from perfkit._plots.picture import Picture
from perfkit._plots.pointers import Pointers, nearest
from perfkit._plots.regret_strip import Strip
from perfkit._plots.scene import scene
from perfkit._plots.series import VIEWS, why_not
from perfkit._results import Result
from perfkit._results.calls import Calls, checked_calls
from perfkit._results.cases import Cases
from perfkit._results.choosing.constant_report import Threshold
from perfkit._results.choosing.exporting import export
from perfkit._results.map import Map
from perfkit._results.profiles.profile import Profile
from perfkit._results.wording.answer import Answer, spelled
from perfkit._results.wording.table import Table
from perfkit._results.wording.units import format_size
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule
from perfkit._tuning.tuning_run import CONFIRMING_PROCESSES
from perfkit._widgets import explorer_pair as pairs
from perfkit._widgets import explorer_spots as spots
from perfkit._widgets import turns
from perfkit._widgets.explorer_data import answer_for, map_of_only, named_results, only
from perfkit._widgets.model import OVERLAP, Stopped
from perfkit._widgets.threshold_scale import Scale
from perfkit._widgets.trial import Trial
from perfkit._widgets.trial_model import OPTIONS, TrialModel

_WITH_CONFIRMING = {**OPTIONS, "processes=8": "the button below"}
_NO_PAIR = "a threshold needs two kernels in view, and more than one size"


class ExplorerModel(TrialModel):
    """Results or a map, how they are looked at, and a threshold between two of their kernels."""

    name = "explorer"

    def __init__(self, data: Any, budget: float, calls: Calls | None = None) -> None:
        checked_calls(calls, 1 + isinstance(data, Map))
        super().__init__(budget)
        self.calls = calls
        self._weights = (
            None if isinstance(data, Map) else calls
        )  # a slice holds few of a map's calls
        self.map = data if isinstance(data, Map) else None
        self._are_cases = isinstance(data, Cases)
        self.held = "y"  # the axis of a map on which the slice has one value
        self.cut = self.cuts[len(self.cuts) // 2] if self.map else math.nan
        self.results = self._slice() if self.map else named_results(data)
        every = self.map.slices if self.map else list(self.results.values())
        self.labels = contenders_first(every)
        self._names = short_names(self.labels)
        self.view, self.baseline = "time", self.labels[0]
        self.spot: spots.Spot | None = None  # the crossover that is zoomed to
        self.trial = self._no_trial()

        self._moved: Trial | None = None  # by a person; it returns when its pair is in view again
        self.profiled: Profile | None = None
        self._is_ordered = False  # whether a person has said which kernel comes first
        self._slice_moved = False
        self._read_hidden()
        self.size = self.spots[0].crossover.size if self.spots else self.sizes[-1]
        self._changed()

    @property
    def names(self) -> dict[str, str]:
        return self._names

    @property
    def visible(self) -> tuple[str, ...]:
        return tuple(label for label in self.labels if label not in self.hidden)

    @property
    def pair(self) -> pairs.Pair | None:
        return _pair_of(self.trial)

    @property
    def threshold(self) -> float:
        return self.trial.starts[0][1] if self.pair else math.inf

    @property
    def best(self) -> Rule | None:
        found = self._best
        return None if isinstance(found, str) else pairs.rule_of(self._require_pair(), found.value)

    @property
    def answer(self) -> Answer:
        options = OPTIONS if self.why_no_confirming else _WITH_CONFIRMING
        is_off = self.pair and isinstance(self._best, str)
        notes = [f"Use best is off: {self._best}."] * bool(is_off)
        notes += [f"Measuring is off. {self.obstacle}"] * bool(self.obstacle)
        answer = self._answer
        return answer._replace(details=[*notes, *answer.details]).for_options(options)

    @property
    def costs(self) -> list[str]:
        if self.pair and not self.trial.scores:
            return ["The two kernels were not both timed at any size."]
        rest = " Only these two kernels count." * (len(self.visible) > 2)
        costs = super().costs if self.pair else []
        return costs[:-1] + [each + rest for each in costs[-1:]]

    @property
    def why_no_confirming(self) -> str:
        return self.obstacle if self.pair else _NO_PAIR

    @property
    def cuts(self) -> list[float]:
        """The values at which the map can be sliced."""
        assert self.map is not None
        return list((self.map.y_range if self.held == "y" else self.map.x_range).tolist())

    @property
    def measured_sizes(self) -> list[float]:
        return sorted({n for result in self.results.values() for n in result.n_range.tolist()})

    @property
    def sizes(self) -> list[float]:
        """The measured sizes in view."""
        low, high = self._in_view
        return [size for size in self.measured_sizes if low <= size <= high]

    @property
    def scale(self) -> Scale:
        """The work in view."""
        low, high = self._in_view
        each = [r.work[(low <= r.n_range) & (r.n_range <= high)] for r in self.results.values()]
        work = np.concatenate(each)
        if (work > 0).any():
            work = work[work > 0]
        return Scale(work.min().item(), work.max().item())

    @property
    def readings(self) -> dict[str, Table]:
        """For each result, its rows at the measured size that is nearest to `size`."""
        found = {}
        for name, result in self.shown.items():
            base = self.baseline if self.baseline in result.labels else None
            if (name, base) not in self._rows:
                self._rows[name, base] = result.table(base).rows
            count = len(result.labels)
            start = nearest(result.n_range, self.size) * count
            rows = self._rows[name, base][start : start + count]
            named = (replace(row, label=self.names[row.label]) for row in rows)
            found[name] = Table(tuple(named), result.xlabel)
        return found

    @property
    def obstacle(self) -> str:
        """Why no more can be measured; empty if it can."""
        if self.map is not None:
            return "A map cannot be added to: run sweep2d over a smaller range."
        if not self._in_hand:
            return (
                "Loaded or copied timings come without their kernels: sweep here to measure more."
            )
        return ""

    def hide(self, labels: Iterable[str]) -> None:
        self._require_idle()
        super().hide(labels)

    def show_only(self, labels: Iterable[str]) -> None:
        self.hide(set(self.labels) - {_known(label, self.labels) for label in labels})

    def set_view(self, view: str) -> None:
        if _known(view, self.views) == "roofline":
            with turns.timing():
                self.status = "Measuring this machine's roofs, which is done only once…"
                try:
                    for result in self.results.values():
                        result._with_roofs(measure=True)
                finally:
                    self.status = ""
        self.view = view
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
        self._moved, self._is_ordered = _trial_of((pair[0], pair[1]), self.threshold), True
        self._read()
        self._changed(curves=self.window is not None)

    def pick_size(self, size: float) -> None:
        self.size = self.sizes[nearest(np.array(self.sizes), size)]
        self._changed()

    def set_threshold(self, work: float) -> None:
        self._require_pair()
        self.move(0, work)

    def zoom(self, low: float = -math.inf, high: float = math.inf) -> None:
        self._require_idle()
        self.spot = None
        super().zoom(low, high)

    def zoom_to(self, spot: spots.Spot | None) -> None:
        self._require_idle()
        self.spot, self.window = spot, None
        if spot is not None:
            self.window = spots.window_around(spot.crossover, self.results[spot.name])
            self.size = spot.crossover.size
        self._changed(curves=True)

    def pick_slice(self, x: float, y: float) -> None:
        cuts = self.cuts
        self.slice_at(self.held, cuts[nearest(np.array(cuts), y if self.held == "y" else x)])

    def slice_at(self, held: str, value: float | None = None) -> None:
        """Hold the map's "x" or "y" at a measured value, by default the middle one."""
        turned, self.held = held != self.held, _known(held, ("x", "y"))
        self.cut = self.cuts[len(self.cuts) // 2] if value is None else value
        self.results = self._slice()
        self.spot, self.window, self._is_ordered = None, None, False
        if turned:  # the threshold counted something else
            self.trial, self._moved = self._no_trial(), None
        self._read()
        self._slice_moved = True
        self._changed(curves=turned)

    def profile(self, label: str, in_background: bool = False) -> None:
        (self.start if in_background else self.measure)(
            partial(self._profile, _known(label, self.labels))
        )

    def code(self, language: str = "python", measured: bool = False) -> str:
        """The threshold on trial or, with `measured`, every change of the fastest kernel."""
        _known(language, ("python", "c"))
        if not measured:
            return pairs.source(self.results, self.threshold, *self._require_pair(), language)
        if len(self.results) > 1:
            raise ValueError("each machine has its own crossovers; a threshold can serve them all")
        whole = self.map or next(iter(self.results.values()))
        shown = self._shown_map or next(iter(self.shown.values()))
        return export(shown, language, "choose", "", None, TOLERANCE, whole.labels)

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
    def _in_view(self) -> Window:
        return self.window or (-math.inf, math.inf)

    def _require_pair(self) -> pairs.Pair:
        if (pair := self.pair) is None:
            raise ValueError(_NO_PAIR)
        return pair

    def _slice(self) -> dict[str, Result]:
        assert self.map is not None
        label = self.map.ylabel if self.held == "y" else self.map.xlabel
        return {f"{label} = {format_size(self.cut)}": self.map.slice(**{self.held: self.cut})}

    def _no_trial(self) -> Trial:
        return Trial(Rule([(0, self.labels[0])], on="x"))

    def _read_hidden(self) -> None:
        if self.baseline in self.hidden:
            self.baseline = self.visible[0]
        self._shown_map = self.map and map_of_only(self.map, self.visible)
        self._read()

    def _read(self) -> None:
        """Work out what follows from the results, the kernels in view and the pair."""
        parts = {name: only(result, self.visible) for name, result in self.results.items()}
        self.shown = {name: part for name, part in parts.items() if part is not None}
        self.views = tuple(v for v in VIEWS if not any(why_not(r, v) for r in self.shown.values()))
        if self.view not in self.views:
            self.view, self._is_stale = "time", True
        self._rows: dict[tuple[str, str | None], Any] = {}
        trials = ((each, _pair_of(each)) for each in (self._moved, self.trial) if each)
        kept = next((each for each, pair in trials if pair and self.hidden.isdisjoint(pair)), None)
        pair = _pair_of(kept) if kept else self._first_pair()
        if pair and not self._is_ordered and pairs.is_backward(self.results, pair):
            kept, pair = None, (pair[1], pair[0])
        self._answer = answer_for(self.shown, self._shown_map, self._are_cases)
        self._best: Threshold | str = _NO_PAIR  # or why there is none
        try:
            if pair:
                self._best = pairs.best(self.results, pair, self._weights)
        except ValueError as error:
            self._best = str(error)
        start = math.inf if isinstance(self._best, str) else self._best.value
        self.trial = kept or (_trial_of(pair, start) if pair else self._no_trial())
        self.trial.scores = pairs.scores(self.results, pair, self._weights) if pair else {}
        self.spots = spots.of_fastest(self.shown)
        if pair:
            self.spots += spots.of_pair(self.shown, pair)
        self.spot = self.spot and spots.successor(self.spot, self._in_view, self.spots)

    def _first_pair(self) -> pairs.Pair | None:
        if len(self.visible) > 1 and any(len(r.n_range) > 1 for r in self.results.values()):
            return pairs.first_pair(self.shown, self.visible)
        return None

    @property
    def _why_no_best(self) -> str:
        return str(self._best)

    def _worth_trying(self) -> list[Choice]:
        return [Choice(self._require_pair()[1])]

    def _try_rule(self) -> None:
        self._moved = self.trial
        super()._try_rule()

    def _changed(self, curves: bool = False) -> None:
        self.size = min(self.sizes, key=lambda size: abs(size - self.size))
        super()._changed(curves)

    @property
    def _pointers(self) -> Pointers:
        cut = (self.held, self.cut) if self.map else None
        return super()._pointers._replace(size=self.size, cut=cut)

    @property
    def _look(self) -> Look:
        return super()._look._replace(view=self.view, baseline=self.baseline)

    @property
    def _panels(self) -> list[Panel]:
        notes = {n: ("a part of a sweep" if r.interrupted else "") for n, r in self.results.items()}
        titles = (", ".join(filter(None, each)) for each in notes.items())
        return [Panel(title, self.shown.get(n)) for title, n in zip(titles, notes, strict=True)]

    def _new_picture(self) -> Picture:
        self._slice_moved, strip = False, None
        if self.pair and len(self.results) == 1 and not self.map and self.view != "roofline":
            strip = Strip(next(iter(self.results.values())).xlabel or "size", {})
        keys = [*(["threshold", "its choice"] if self.pair else []), "values at"]
        return Picture(self._panels, self._look, keys, self._shown_map, strip)

    def _draw(self) -> None:
        if self._slice_moved and self.picture and not self._is_stale:
            self._slice_moved = False
            self.picture.show_slice(self._panels[0], self._look)
            self.scene = scene(self.picture)
        super()._draw()

    def _begin(self, in_background: bool) -> None:
        if self.obstacle:
            raise ValueError(self.obstacle)
        super()._begin(in_background)

    def _measure(self) -> None:
        """Add timings at the sizes in view."""
        low, high = self._in_view

        def more(old: Result, budget: float | None, listen: Listener) -> Result:
            return resuming.measure_more(old, low, high, budget, listen)

        self._replace(self._each_in_hand(more, "Measuring…", "Nothing was added."))

    def _confirm(self) -> None:
        """Sweep again in new processes, and judge the threshold by those timings alone."""

        def again(old: Result, budget: float | None, listen: Listener) -> Result:
            return resuming.repeat(old, CONFIRMING_PROCESSES, budget, listen)

        doing = f"Timing in {CONFIRMING_PROCESSES} new processes…"
        fresh = self._each_in_hand(again, doing, "Nothing was confirmed.")
        if not (self._stopping or any(each.interrupted for each in fresh.values())):
            finding = pairs.confirmation(fresh, self._require_pair(), self.threshold, self._weights)
            self.trial.confirm(spelled(finding, OPTIONS))
            olds = {name: self.results[name] for name in fresh}
            self._replace(
                {n: resuming.inherit(resuming.merged(r, fresh[n]), r) for n, r in olds.items()}
            )

    def _profile(self, label: str) -> None:
        having = [
            self.results[name] for name in self._in_hand if label in self.results[name].labels
        ]
        if not having:
            raise ValueError(f"{label!r} comes without its kernel: sweep here to profile it")
        try:
            with turns.timing():
                self.status = f"Profiling {label}…"
                self.profiled = self._timed(
                    lambda: resuming.profile_of(having[0], label, self._attend)
                )
        finally:
            self.status = ""

    @property
    def _in_hand(self) -> list[str]:
        """The results that are measured: that of the crossover in view, or else all."""
        names = [self.spot.name] if self.spot else self.results
        return [name for name in names if resuming.can_resume(self.results[name])]

    def _each_in_hand(
        self, step: Callable[[Result, float | None, Listener], Result], doing: str, otherwise: str
    ) -> dict[str, Result]:
        """They share the budget, and the progress bar."""
        names, found = self._in_hand, dict[str, Result]()
        budget = self.budget and self.budget / len(names)

        def listen(event: Event) -> None:
            self._attend(event, len(found), len(names))

        try:
            with turns.timing():
                self.status = doing
                for name in takewhile(lambda _: not self._stopping, names):
                    found[name] = self._timed(partial(step, self.results[name], budget, listen))
        except Stopped:
            if not found:
                raise
        finally:
            self.status = otherwise
        return found

    def _replace(self, found: dict[str, Result]) -> None:
        added = sum(_count(new) - _count(self.results[name]) for name, new in found.items())
        for name, new in found.items() if self._overlap and added else ():
            found[name] = resuming.inherit(replace(new, warnings=(*new.warnings, OVERLAP)), new)
        self.results = {**self.results, **found}
        self._read()
        self._changed(curves=True)
        self.status = f"Added {added:,} timings."


def _trial_of(pair: pairs.Pair, threshold: float) -> Trial:
    trial = Trial(pairs.rule_of(pair, threshold), base=Choice(pair[0]))
    trial.lay_out(trial.rule, [Choice(pair[1])])
    return trial


def _pair_of(trial: Trial) -> pairs.Pair | None:
    return (trial.first.name, trial.starts[0][0].name) if trial.starts else None


def _known(choice: str, choices: tuple[str, ...]) -> str:
    if choice not in choices:
        raise ValueError(f"{choice!r} is not one of {', '.join(map(repr, choices))}")
    return choice


def _count(result: Result) -> int:
    return sum(len(cell) for row in result.samples for cell in row)
