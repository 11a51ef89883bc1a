"""What the widgets that measure share: one measurement at a time, here or in the background."""

import contextvars
import threading
from collections.abc import Callable
from concurrent import futures
from typing import ClassVar, TypeVar
from weakref import WeakSet

import traitlets

from perfkit._measure import Event
from perfkit._measure.job import checked_seconds
from perfkit._results import ResultWarning
from perfkit._widgets import cells, turns
from perfkit._widgets.plot_model import PlotModel

PROGRESS_STEP = 0.02
_PATIENCE_S = 0.3  # after Stop, for the step in hand to end with its timings

OVERLAP = ResultWarning(
    "Another cell ran meanwhile and may have slowed the timings, so measure anew.", "busy thread"
)

T = TypeVar("T")

open_models: "WeakSet[Model]" = WeakSet()


class Stopped(Exception):
    """Stop was pressed during a step that could not end in time."""


class Model(PlotModel):
    """A subclass gives `_measure`, which times in `_timed` and passes each event to `_attend`."""

    _left_behind: ClassVar[set[threading.Thread]] = set()

    progress = traitlets.Float()
    can_stop = traitlets.Bool()  # whether any widget measures

    def __init__(self, budget: float) -> None:
        super().__init__()
        self.budget = checked_seconds("budget", budget)
        self._worker: threading.Thread | None = None
        self._stopping = self._in_background = False
        self._woken = threading.Event()  # by Stop, or by the end of the step in hand
        self._overlap = cells.Overlap(in_background=False)
        self.can_stop = any(model.running for model in open_models)
        open_models.add(self)

    def set_budget(self, seconds: float) -> None:
        self._require_idle()
        self.budget = checked_seconds("budget", seconds)
        self._changed()

    def measure(self, job: Callable[[], None] | None = None) -> None:
        """Measure in this thread."""
        self._begin(in_background=False)
        try:
            self._work(job)
        finally:
            self._end()

    def start(self, job: Callable[[], None] | None = None) -> None:
        """Measure in the background, which leaves the kernel free to hear Stop."""

        def work() -> None:
            try:
                self.attempt(lambda: self._work(job))
            finally:
                self._end()

        self._begin(in_background=True)
        self._worker = threading.Thread(target=work, name=f"perfkit-{self.name}", daemon=True)
        self._worker.start()

    def stop(self, wait: bool = False) -> None:
        """Stop whichever widget measures, since that one may have left the page."""
        models = _stop_all()
        if wait:
            for model in models:
                model.wait()
            for thread in list(self._left_behind):
                thread.join()

    def wait(self) -> bool:
        """Wait for what `start` began, and say whether there was anything. Ctrl-C stops it."""
        if not (self.running and self._in_background and self._worker):
            return False
        try:
            self._worker.join()
        except KeyboardInterrupt:
            self.stop()
            self._worker.join()
        return True

    def _measure(self) -> None:
        raise NotImplementedError

    def _require_idle(self) -> None:
        if self.running:
            raise RuntimeError(f"the {self.name} is measuring; stop it, or wait until it is done")

    def _begin(self, in_background: bool) -> None:
        self._require_idle()
        self._stopping, self._in_background = False, in_background
        self._overlap = cells.Overlap(in_background)
        self.progress, self.error, self.running = 0.0, "", True
        _tell_who_measures()

    def _work(self, job: Callable[[], None] | None) -> None:
        try:
            for thread in list(self._left_behind):  # it would disturb the timings
                self.status = "Waiting for the last step of the stopped run…"
                self._aside(thread.join)
                self._left_behind.discard(thread)
            (job or self._measure)()
        except Stopped:
            self.status = "Stopped. A step that cannot be interrupted may still be ending."

    def _end(self) -> None:
        self.running = False
        _tell_who_measures()

    def _timed(self, step: Callable[[], T]) -> T:
        """A caller's own thread keeps its settings, and takes Ctrl-C in the middle of a call."""
        return self._aside(step) if self._in_background else step()

    def _aside(self, step: Callable[[], T]) -> T:
        """Run it in another thread, since Stop cannot wait for a compiler or a long call."""
        outcome, context = futures.Future[T](), contextvars.copy_context()
        woken = self._woken = threading.Event()

        def work() -> None:
            try:
                outcome.set_result(context.run(step))
            except BaseException as error:
                outcome.set_exception(error)
            woken.set()

        (thread := threading.Thread(target=work, name="perfkit-step", daemon=True)).start()
        try:
            if not self._stopping:
                woken.wait()
            if not futures.wait([outcome], _PATIENCE_S).done:
                raise Stopped
        finally:
            if not outcome.done():
                self._left_behind.add(thread)
        return outcome.result()

    def _is_left_behind(self) -> bool:
        """Such a thread must change nothing, and end as soon as it can."""
        return threading.current_thread() in self._left_behind

    def _heed_stop(self) -> None:
        if self._stopping or self._is_left_behind():
            raise Stopped

    def _moves_progress(self, done: float) -> bool:
        return done - self.progress >= PROGRESS_STEP

    def _attend(self, event: Event, part: int = 0, parts: int = 1) -> None:
        """Pass Stop on to the sweep, and its progress on to the view."""
        if self._stopping or self._is_left_behind():
            event.stop()
        else:
            self._show_progress((part + event.progress) / parts)

    def _show_progress(self, done: float) -> None:
        if self._moves_progress(done):
            self.progress = done
        turns.pause()


def _stop_all() -> list[Model]:
    models = [model for model in open_models if model.running]
    for model in models:
        model._stopping = True
        model._woken.set()
    return models


cells.at_interrupt.append(_stop_all)


def _tell_who_measures() -> None:
    models = list(open_models)
    is_any = any(model.running for model in models)
    for model in models:
        model.can_stop = is_any
