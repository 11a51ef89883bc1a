"""What `audit` returns."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from perfkit._formats import own_json
from perfkit._formats.saving import encoded
from perfkit._machine.files import write_atomically
from perfkit._machine.privacy import anonymous, without_home
from perfkit._machine.services import serve
from perfkit._results.calls import Calls
from perfkit._results.cases import Cases
from perfkit._results.choosing.constant_report import Threshold
from perfkit._results.choosing.decision import Decided, Decision, undecided
from perfkit._results.choosing.new_rule import NewRule
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.sharing import shared_warnings
from perfkit._results.wording.sheet import Sheet

_RECIPE = """\
![The timings](plot.png)

To reproduce this, install perfkit and run this folder's `reproduce.py`. It measures \
your machine, and rewrites this text and the plot for all machines together. The `data-*.json` \
files hold every sample, for `pk.load` and `pk.best_threshold`."""


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Decided):
    """What a library's choice costs, and what to do about it.

    `decision`, `gain`, `current` and `value` are as for `best_threshold`. Where cases disagree,
    they are those of the cases that are not `excluded`.

    Attributes:
        results: The timings of each machine: a result, a map or cases.
        switches_at: The least size that takes the upper side today, by case if there are cases.
            None if there is no single such size within the range.
    """

    results: tuple[Any, ...]
    switches_at: Any
    _proposal: Threshold | NewRule
    _obstacle: str  # why the times alone cannot decide
    _findings: Sequence[str]
    _calls: Calls | None
    _script: Callable[[Sequence[str]], str]  # from the names of the data files

    @property
    def result(self) -> Any:
        """The timings of the first machine."""
        return self.results[0]

    @property
    def current(self) -> Any:
        """Today's constant, or the size at which the chooser switches, or else the chooser."""
        return self._proposal.current

    @property
    def value(self) -> Any:
        """The best constant, or a rule in place of a chooser that has no single threshold."""
        return self._advised.value

    @property
    def excluded(self) -> Mapping[str, float]:
        """The cases that one value cannot serve with the others, and the best value for each."""
        return self._proposal.excluded if isinstance(self._proposal, Threshold) else {}

    @property
    def answer(self) -> str:
        """What to do, and why."""
        advice = self._proposal.answer
        if isinstance(self._proposal, Threshold):
            advice = self._proposal._exclusion or advice
        return self._obstacle or advice

    def plot(self, figure: Any = None) -> Any:
        """Draw the timings with today's choice on a matplotlib figure, and return that."""
        return serve("plot audit", self._proposal, self.value, figure)

    def to_markdown(self) -> str:
        """The text of a pull request, which refers to the files that `save` writes."""
        return self._proposal._markdown(self._answer, [_RECIPE])

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write pull-request.md, plot.png, reproduce.py and the data. None of them names a host."""
        texts = [encoded(own_json.write(_shared(each))) for each in self.results]
        files = {f"data-{hashlib.sha256(text).hexdigest()[:8]}.json": text for text in texts}
        files["reproduce.py"] = encoded(without_home(self._script(list(files))))
        if self._calls:
            calls = self._calls._changed()
            calls.warnings = tuple(map(anonymous, calls.warnings))
            files["calls.json"] = encoded(own_json.write(calls))
        files |= {"pull-request.md": encoded(self.to_markdown()), "plot.png": self._picture}
        (path := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write_atomically(path / name, content)
        return path

    def __repr__(self) -> str:
        return "\n".join(self._answer.lines(repr(self._sheet)))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        answer = self._answer._replace(tables=[self._sheet])
        return serve("display audit", self._proposal, self._picture, answer, repr(self))

    @property
    def _advised(self) -> Threshold | NewRule:
        own = self._proposal
        return own._by_case[0] if isinstance(own, Threshold) else own

    @property
    def _decision(self) -> Decision:  # type: ignore[override]
        own: Decision = self._advised._decision
        return undecided(self._obstacle, own.gain) if self._obstacle else own

    @property
    def _answer(self) -> Answer:
        _, notes, warnings, _ = self._proposal._answer
        if self._obstacle:
            alone = [f"By time alone: {replace(self, _obstacle='').answer}"]
        elif self.excluded:
            alone = [f"If one value must serve all cases: {self._proposal._for_all}"]  # type: ignore[union-attr]
        else:
            alone = []
        return Answer(self.answer, [*alone, *self._findings, *notes], warnings)

    @property
    def _sheet(self) -> Sheet:
        return Sheet(self._proposal._lines())

    @cached_property
    def _picture(self) -> bytes:
        picture: bytes = serve("draw audit", self._proposal, self.value)
        return picture


def _shared(found: Any) -> Any:
    """Without its host."""
    if isinstance(found, Cases):
        return Cases({case: _shared(each) for case, each in found.items()}, found.title)
    own: Result | Map = found
    inner: Any = {"slices": tuple(map(_shared, own.slices))} if isinstance(own, Map) else {}
    warnings = tuple(shared_warnings(own, own.machine))
    return replace(own, machine=replace(own.machine, host=""), warnings=warnings, **inner)
