"""`compare`: what changed between two runs of a benchmark."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

from perfkit._machine.facts import Machine
from perfkit._machine.privacy import anonymous, listed_hosts, without_home
from perfkit._machine.text import one_line
from perfkit._results.comparing.changes import Change, find_changes, find_failures, timed_sizes
from perfkit._results.comparing.line_changes import LineChange, line_table
from perfkit._results.comparing.moves import Move, find_moves
from perfkit._results.comparing.notes import find_notes
from perfkit._results.comparing.sides import Side
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.runs import load_runs, refuse_repeats
from perfkit._results.stats.crossovers import Crossover
from perfkit._results.stats.growth import Figure
from perfkit._results.warning import ResultWarning, distrust
from perfkit._results.wording.sheet import Sheet, markdown_table, markdown_text
from perfkit._results.wording.units import (
    MISSING,
    format_size,
    format_sizes,
    format_time,
    join_words,
    some_of,
)

_UNMOVED = ("same", "unclear")
_MOST_NAMED, _MOST_POSTED, _MOST_FOLDED = 6, 40, 150  # a comment on GitHub holds 65,536 letters


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Prints as a table, with a verdict.

    Attributes:
        changes: One for each kernel and size that both sides timed.
        overall: One for each kernel, over all of those sizes.
        moves: How each crossover among the shared kernels moved.
        warnings: Different machines, what was left out, and the results' own warnings.
        failures: One for each kernel and size that ran before and no longer does.
        sides: From `diff`, what ran before and after. Empty from `compare`.
        lines: From `diff` with `why`, those that gained or lost the time of a changed row.
    """

    changes: tuple[Change, ...]
    overall: tuple[Change, ...]
    moves: tuple[Move, ...]
    warnings: tuple[ResultWarning, ...]
    failures: tuple[Change, ...] = ()
    _causes: tuple[str, ...] = ()  # of each failure
    sides: tuple[Side, ...] = ()
    _machines: tuple[Machine, ...] = ()  # of every run
    lines: tuple[LineChange, ...] = ()

    @property
    def verdict(self) -> str:
        """The answer in words."""
        parts = distrust(self.warnings, [each.label for each in self.overall])
        by_change = sorted(self.overall, key=lambda each: -each.ratio * bool(self.sides))
        fastest = by_change[::-1] if self.sides else by_change
        for heading, found in (
            ("No longer runs", self._lost("failed")),
            ("Gives another answer", self._lost("differs")),
            ("Slower", [words for each in by_change if (words := self._words(each, "slower"))]),
            ("Faster", [words for each in fastest if (words := self._words(each, "faster"))]),
        ):
            if found:
                parts.append(f"{heading}: {some_of(found, _MOST_NAMED)}.")
        moved = {each.label for each in self.overall if each.outcome in ("slower", "faster")}
        cure = "raise the budget" if self.sides else "compare several runs of each side"
        cure += ", or use a quieter machine"
        rows = [row for row in self._rows() if row.outcome == "unclear" and row.label not in moved]
        if rows:
            low, high = min(row.low for row in rows), max(row.high for row in rows)
            labels = {row.label for row in rows}
            who = repr(rows[0].label) if len(labels) == 1 else f"{len(labels)} kernels"
            span = f"{_percent(low)} to {_percent(high)} for {who}"
            text = f"Too noisy to rule out {span}, so that is unclear: {cure}."
            if labels <= {label for w in self.warnings if w.kind == "load" for label in w.kernels}:
                text = f"Other programs were using the cores, so {span} cannot be ruled out."
            parts.append(text)
        parts = parts or ["No change: all that both sides timed is shown to be the same."]
        if self.sides and any(warning.kind == "left out" for warning in self.warnings):
            parts.append("Some kernels or sizes were not compared: see the warnings.")
        return " ".join(parts)

    def regressions(self, above: float = 0.1) -> list[Change]:
        """The failures, and the rows whose whole interval is slower by more than `above`."""
        line = 1 + checked_limit("above", above)
        return [row for row in [*self.failures, *self._rows()] if row.low > line]

    def unclear(self, above: float | None = None) -> list[Change]:
        """The rows that are unclear, and those that may or may not be slower by `above`."""
        line = math.inf if above is None else 1 + checked_limit("above", above)
        return [r for r in self._rows() if r.outcome == "unclear" or r.low <= line < r.high]

    def to_markdown(self) -> str:
        """For a pull request. From `diff` it leads with what changed, and folds the rest."""
        rows, verdict = [*self._rows(), *self.failures], f"**{markdown_text(self.verdict)}**"
        notes = [f"- {markdown_text(note)}" for note in self._notes()]
        if not self.sides:
            return as_markdown([verdict, *self._tables(rows, self.moves), "\n".join(notes)])
        rows.sort(key=lambda row: (row.outcome in _UNMOVED, row.outcome == "same", -row.high))
        count = min(sum(row.outcome not in _UNMOVED for row in rows), _MOST_POSTED)
        moves = [move for move in self.moves if move.outcome not in _UNMOVED]
        rest, more = rows[count:][:_MOST_FOLDED], len(rows) - count - _MOST_FOLDED
        outcomes = Counter(row.outcome for row in rows[count:])
        words = [f"{n} {outcome.replace('same', 'the same')}" for outcome, n in outcomes.items()]
        summary = f"Other rows ({join_words(words)}), and notes" if rest else "Notes"
        return as_markdown(
            [
                verdict,
                *self._tables(rows[:count], moves),
                f"<details><summary>{summary}</summary>",
                self._tables(rest, ())[0],
                f"The JSON report has {more} more rows." * (more > 0),
                "\n".join(notes),
                "</details>",
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        """The attributes and the verdict, ready for `json.dump`."""
        fields = {name: value for name, value in asdict(self).items() if name[0] != "_"}
        fields |= {"failures": list(map(as_fields, self.failures)), "versions": self._versions()}
        fields |= {name: in_texts(self._anonymous, fields[name]) for name in ("warnings", "sides")}
        return dict(in_texts(without_home, {"verdict": self.verdict, **fields}))

    def __repr__(self) -> str:
        words = "\n".join(map(one_line, [self.verdict, *self._notes()]))
        tables = self._tables([*self._rows(), *self.failures], self.moves)
        return "\n\n".join([*(repr(Sheet(lines)) for lines in tables), words])

    def _repr_html_(self) -> str:
        *first, last = self._tables([*self._rows(), *self.failures], self.moves)
        sheets = [*map(Sheet, first), Sheet(last, [self.verdict, *self._notes()])]
        return "".join(sheet._repr_html_() for sheet in sheets)

    def _rows(self) -> list[Change]:
        """Each kernel's sizes and then its overall change, unless that only repeats one size."""
        own: dict[str, list[Change]] = {each.label: [] for each in self.overall}
        for change in self.changes:
            own[change.label].append(change)
        for each in self.overall:
            if len(own[each.label]) > 1:
                own[each.label].append(each)
        return [row for rows in own.values() for row in rows]

    def _notes(self) -> list[str]:
        versions = [f"{name} {' or '.join(each)}" for name, each in self._versions().items()]
        used = [f"Measured with {join_words(versions)}."] if versions else []
        return [*map(self._anonymous, [*self.warnings, *map(str, self.sides)]), *used]

    def _versions(self) -> dict[str, list[str]]:
        pairs = dict.fromkeys(pair for each in self._machines for pair in each.versions.items())
        return {name: [version for own, version in pairs if own == name] for name, _ in pairs}

    @cached_property
    def _anonymous(self) -> Callable[[str], str]:
        labels = {row.label for row in (*self.overall, *self.failures)}
        labels |= {side.revision for side in self.sides if side.revision}
        hosts = [*(each.host for each in self._machines), *listed_hosts(self.warnings)]
        return partial(anonymous, hosts=hosts, labels=labels)

    def _lost(self, outcome: str) -> list[str]:
        failed: dict[tuple[str, str], list[float]] = {}
        for change, cause in zip(self.failures, map(self._anonymous, self._causes), strict=True):
            if change.outcome == outcome:
                failed.setdefault((change.label, cause), []).append(change.size or 0)
        return [
            f"{who!r}{f' at {format_sizes(sizes)}' * self._has_sizes} ({why})"
            for (who, why), sizes in failed.items()
        ]

    def _words(self, overall: Change, outcome: str) -> str:
        own = [change for change in self.changes if change.label == overall.label]
        whole = overall if len(own) > 1 else own[0]
        if whole.outcome == outcome:
            return f"{whole.label!r} {described(whole)}"
        sizes = [c.size for c in own if c.outcome == outcome and c.size is not None]
        return f"{overall.label!r} at {format_sizes(sizes)}" if sizes else ""

    def _tables(self, rows: Sequence[Change], moved: Sequence[Move]) -> list[list[list[str]]]:
        lines = change_table(rows, self._has_sizes)
        moves = [["crossover", "before (95%)", "after (95%)", "outcome"]]
        moves += [
            [f"{move.below} to {move.above}", _place(move.before), _place(move.after), move.outcome]
            for move in moved
        ]
        return [lines, *[line_table(self.lines)] * bool(self.lines), *[moves] * bool(moved)]

    @property
    def _has_sizes(self) -> bool:
        """A suite has none, nor has a sweep without `n_range`."""
        return any(change.size != 1 for change in (*self.changes, *self.failures))


def compare(
    before: Any,
    after: Any,
    *,
    size: str | None = None,
    where: Mapping[str, Any] | None = None,
    time: str | Sequence[str] | None = None,
) -> Comparison:
    """Faster, slower, same or unclear for each kernel and size, and how the crossovers moved.

    Args:
        before, after: A result, perfplot's data, or the path of a file that `load` reads. A list
            holds repeated runs, each from its own process: the variation between processes is
            then measured, where with one run it can only be allowed for.
        size, where, time: For `load`.

    Raises:
        ValueError: If the two share no kernel, or no size.
    """
    first, second = (side if isinstance(side, list | tuple) else [side] for side in (before, after))
    both = load_runs([*first, *second], size=size, where=where, time=time)
    old, new = _runs("before", both[: len(first)]), _runs("after", both[len(first) :])
    runs = [*old, *new]
    labels = [label for label in old[0].labels if all(label in run.labels for run in runs)]
    if not labels:
        was, now = (" and ".join(dict.fromkeys(str(list(r.labels)) for r in s)) for s in (old, new))
        raise ValueError(f"no kernel is in every run: before has {was}, and after has {now}")
    shared = {label: sizes for label in labels if (sizes := timed_sizes(runs, label))}
    failures = find_failures(old, new)
    if not shared and not failures:
        was, now = (format_sizes(side[0].n_range.tolist()) for side in (old, new))
        raise ValueError(
            f"no kernel was timed at the same size in every run: before has {was}, and after has "
            f"{now}; measure both with one list of sizes"
        )
    band = math.log1p(max(run.noise_band for run in runs))
    changes, overall = find_changes(old, new, shared, band)
    moves = find_moves(old, new, list(shared)) if shared else ()
    notes = find_notes(old, new, shared, overall)
    causes, machines = tuple(failures.values()), tuple(run.machine for run in runs)
    return Comparison(changes, overall, moves, notes, tuple(failures), causes, (), machines)


def checked_limit(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a fraction of 0 or more (0.1 is 10%), got {value!r}")
    return float(value)


def change_table(rows: Sequence[Change], has_sizes: bool) -> list[list[str]]:
    lines = [["kernel", "size", "before", "after", "change (95%)", "outcome"]]
    for row in rows:
        size = "overall" if row.size is None else format_size(row.size)
        times = [format_time(s) if s < math.inf else MISSING for s in (row.before_s, row.after_s)]
        ratio = described(row) if row.ratio < math.inf else MISSING
        lines.append([row.label, size, *times, ratio, row.outcome])
    return lines if has_sizes else [[line[0], *line[2:]] for line in lines]


def as_markdown(parts: Sequence[str | list[list[str]]]) -> str:
    """A table without rows is left out."""
    texts = (p if isinstance(p, str) else markdown_table(p) * bool(p[1:]) for p in parts)
    return "\n\n".join(filter(None, texts)) + "\n"


def described(change: Change) -> str:
    return f"{_percent(change.ratio)} ({_percent(change.low)} to {_percent(change.high)})"


def _runs(name: str, runs: list[Any]) -> list[Result]:
    if any(isinstance(run, Map) for run in runs):
        raise TypeError(f"{name} is a map: compare one slice at a time, from map.slice(y=...)")
    if not runs:
        raise ValueError(f"{name} is an empty list: give at least one result")
    refuse_repeats(name, runs)
    return runs


def as_fields(change: Change) -> dict[str, Any]:
    """JSON has no infinity."""
    fields = {**asdict(change), "label": without_home(change.label)}
    return {name: None if value == math.inf else value for name, value in fields.items()}


def in_texts(edit: Callable[[str], str], value: Any) -> Any:
    if isinstance(value := value._asdict() if isinstance(value, Figure) else value, dict):
        return {name: in_texts(edit, each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(in_texts(edit, each) for each in value)
    return edit(value) if isinstance(value, str) else value


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+z,.1%}" if ratio < 1e4 else f"{ratio:.2g}x"


def _place(crossover: Crossover | None) -> str:
    if crossover is None:
        return MISSING
    size, low, high = map(format_size, (crossover.size, crossover.low, crossover.high))
    return f"{size} ({low} to {high}{'' if crossover.has_spread else ', no spread'})"
