"""What a reader should know before trusting a comparison."""

from collections.abc import Iterable, Iterator, Sequence

from perfkit._results.comparing.changes import Change, timed_sizes
from perfkit._results.result import Result
from perfkit._results.stats.interval import SAMPLE_SPREAD
from perfkit._results.warning import ResultWarning, reworded
from perfkit._results.wording.units import format_sizes, join_words


def find_notes(
    before: Sequence[Result],
    after: Sequence[Result],
    shared: dict[str, list[float]],
    overall: Sequence[Change],
) -> tuple[ResultWarning, ...]:
    notes = [ResultWarning(text, "conditions") for text in _conditions(before, after)]
    for name, runs, others in (("before", before, after), ("after", after, before)):
        notes += _left_out(name, runs, others, shared)
        if not all(run._ranking.has_spread for run in runs):
            text = (
                f"Some timings {name} are single values, so their spread is assumed to be "
                f"{SAMPLE_SPREAD:.0%}. Repeat the benchmark for measured intervals."
            )
            notes.append(ResultWarning(text, "no spread"))
        if any(run.interrupted for run in runs):
            notes.append(ResultWarning(f"The sweep {name} was interrupted.", "interrupted"))
        notes += [reworded(w, f"Warning ({name}): {w}") for run in runs for w in run.warnings]
    outcomes = {change.outcome for change in overall}
    if len(before) == len(after) == 1 < len(overall) and outcomes in ({"slower"}, {"faster"}):
        text = (
            f"Every kernel is {outcomes.pop()}. A change of load on the machine looks the same; "
            "several alternating runs of each side tell the two apart."
        )
        notes.append(ResultWarning(text, "conditions"))
    return tuple(dict.fromkeys(notes))


def _conditions(before: Sequence[Result], after: Sequence[Result]) -> Iterator[str]:
    def differences(facts: Iterable[tuple[str, list[list[object]]]]) -> str:
        found = []
        for name, sides in facts:
            old, new = (sorted({str(value) for value in side if value}) for side in sides)
            if old and new and len({*old, *new}) > 1:
                found.append(f"{name} {' or '.join(old)} before, {' or '.join(new)} after")
        return "; ".join(found)

    sides = before, after
    hosts = list(dict.fromkeys(["", *(run.machine.host for side in sides for run in side)]))
    facts: list[tuple[str, list[list[object]]]] = [
        ("machine", [[hosts.index(run.machine.host) for run in side] for side in sides])
    ]
    facts += [
        (name, [[getattr(run.machine, name) for run in side] for side in sides])
        for name in ("cpu", "cores", "threads", "system")
    ]
    if machines := differences(facts):
        yield f"Different machines or settings, which the intervals do not allow for: {machines}."
    if versions := differences(
        (name, [[run.machine.versions.get(name) for run in side] for side in sides])
        for name in before[0].machine.versions
    ):
        yield f"Different versions: {versions}."
    if axes := differences([("sizes are", [[run.xlabel for run in side] for side in sides])]):
        yield f"The sizes may not mean the same: {axes}."


def _left_out(
    name: str, runs: Sequence[Result], others: Sequence[Result], shared: dict[str, list[float]]
) -> Iterator[ResultWarning]:
    labels = dict.fromkeys(label for run in runs for label in run.labels)
    elsewhere = {label for run in others for label in run.labels}
    alone = [label for label in labels if label not in elsewhere]
    apart = [label for label in labels if label in elsewhere and label not in shared]
    for kernels, why in (
        (alone, f"only {name} has them"),
        (apart, "no size was timed in every run"),
    ):
        if kernels:
            text = f"Not compared, since {why}: {join_words(list(map(repr, kernels)))}."
            yield ResultWarning(text, "left out", kernels)
    common = set.intersection(*(set(run.n_range.tolist()) for run in (*runs, *others)))
    if extra := sorted({n for run in runs for n in run.n_range.tolist()} - common):
        text = f"Measured {name} but not in every run, so used for crossovers only"
        yield ResultWarning(f"{text}: {format_sizes(extra)}.", "left out", sizes=extra)
    for label, sizes in shared.items():
        if lost := sorted(common.intersection(timed_sizes(runs, label)).difference(sizes)):
            text = f"{label!r} was timed only {name} at {format_sizes(lost)}: not compared there."
            yield ResultWarning(text, "left out", [label], lost)
