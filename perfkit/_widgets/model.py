"""What the widgets' models share: one measurement at a time, here or in the background."""

import threading
from collections.abc import Callable
from typing import ClassVar

import traitlets

from perfkit._measure import Event
from perfkit._measure.job import checked_seconds
from perfkit._widgets import cells

PROGRESS_STEP = 0.02


class Model(traitlets.HasTraits):
    """A subclass gives its `name` and `_measure`, which passes each event to `_attend`."""

    name: ClassVar[str]
    measuring: ClassVar[set["Model"]] = set()

    running = traitlets.Bool()
    progress = traitlets.Float()
    picture = traitlets.Bytes()
    status = traitlets.Unicode()
    error = traitlets.Unicode()

    def __init__(self, budget: float) -> None:
        super().__init__()
        self._budget = checked_seconds("budget", budget)
        self._worker: threading.Thread | None = None
        self._stopping = self._in_background = False
        self._overlap = cells.Overlap(in_background=False)
        cells.watch()

    def attempt(self, action: Callable[[], object]) -> None:
        """Run an action that has no caller to raise to, and keep its error for display."""
        self.error = ""
        try:
            action()
        except Exception as error:
            self.error = " ".join([str(error) or repr(error), *getattr(error, "__notes__", ())])

    def measure(self) -> None:
        """Measure in this thread."""
        self._begin(in_background=False)
        try:
            self._measure()
        finally:
            self._end()

    def start(self) -> None:
        """Measure in the background, which leaves the kernel free to hear Stop."""

        def work() -> None:
            try:
                self.attempt(self._measure)
            finally:
                self._end()

        self._begin(in_background=True)
        self._worker = threading.Thread(target=work, name=f"perfkit-{self.name}", daemon=True)
        self._worker.start()

    def stop(self, wait: bool = False) -> None:
        """Stop whichever widget measures, since that one may have left the page."""
        models = list(self.measuring)
        for model in models:
            model._stopping = True
        if wait:
            for model in models:
                model.wait()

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
        self.measuring.add(self)
        self.progress, self.error, self.running = 0.0, "", True

    def _end(self) -> None:
        self.measuring.discard(self)
        self.running = False

    def _moves_progress(self, event: Event) -> bool:
        return event.progress - self.progress >= PROGRESS_STEP

    def _attend(self, event: Event) -> None:
        """Pass Stop on to the sweep, and its progress on to the view."""
        if self._stopping:
            event.stop()
        if self._moves_progress(event):
            self.progress = event.progress
