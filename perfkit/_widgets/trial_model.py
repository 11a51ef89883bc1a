"""What the tuners and the explorer share: a rule on trial, and what a person can do with it."""

import numpy as np

from perfkit._plots.pointers import Pointers
from perfkit._results.choosing.regret import checked_threshold
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import converted
from perfkit._widgets.model import Model
from perfkit._widgets.threshold_scale import Scale
from perfkit._widgets.trial import Trial

OPTIONS = {"budget=": "the budget"}  # those of `sweep` that every such widget has


class TrialModel(Model):
    """A subclass sets `trial`, and gives the members at the end."""

    trial: Trial
    unit = ""  # of work

    @property
    def rule(self) -> Rule:
        return self.trial.rule

    @property
    def costs(self) -> list[str]:
        """What the rule on trial loses, in a sentence for each result."""
        scores, rule = self.trial.scores, self.rule
        several = len(scores) > 1
        return [
            (f"{name}: " if several else "") + each.sentence(rule) for name, each in scores.items()
        ]

    def move(self, step: int, work: float) -> None:
        self._require_idle()
        self.trial.move(step, self._checked(work))
        self._try_rule()

    def drag(self, step: int, panel: int, size: float) -> None:
        """To a size on that panel's axis, which need not count work."""
        assert self.picture is not None
        result = self.picture.curves[min(panel, len(self.picture.curves) - 1)].result
        (work,) = converted([max(size, result.n_range[0])], result.n_range, result.work)
        self.move(step, self.scale.rounded(max(work, 0)))

    def nudge(self, step: int, count: int) -> None:
        self.move(step, self.scale.stepped(self.trial.starts[step][1], count))

    def use_best(self) -> None:
        self._require_idle()
        if (best := self.best) is None:
            raise ValueError(self._why_no_best)
        self.trial.lay_out(best, self._worth_trying())
        self._try_rule()

    def confirm(self, in_background: bool = False) -> None:
        if self.why_no_confirming:
            raise ValueError(self.why_no_confirming)
        (self.start if in_background else self.measure)(self._confirm)

    def _checked(self, work: float) -> float:
        return checked_threshold("a threshold", work)

    def _try_rule(self) -> None:
        self._changed()

    @property
    def _pointers(self) -> Pointers:
        trial, rule, picture = self.trial, self.rule, self.picture
        if not (trial.starts and picture and picture.curves):
            return Pointers()
        found = Pointers([(str(choice), work) for choice, work in trial.starts], rule.choice)
        if picture.strip_ax and (scores := next(iter(trial.scores.values()), None)):
            places = np.asarray(picture.curves[0].result.n_range, float)
            return found._replace(regret=scores.line(rule, places))
        return found

    @property
    def scale(self) -> Scale:
        """Of the sliders."""
        raise NotImplementedError

    @property
    def best(self) -> Rule | None:
        """The recommended rule. A part of a sweep supports none."""
        raise NotImplementedError

    @property
    def why_no_confirming(self) -> str:
        """Empty if the rule can be confirmed."""
        raise NotImplementedError

    @property
    def _why_no_best(self) -> str:
        raise NotImplementedError

    def _worth_trying(self) -> list[Choice]:
        """Those that get a threshold even if the rule has none for them."""
        raise NotImplementedError

    def _confirm(self) -> None:
        raise NotImplementedError
