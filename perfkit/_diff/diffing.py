"""`diff`, the way in."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import Any

from perfkit._diff import versions
from perfkit._diff.building import build_both
from perfkit._diff.origins import checked_sides
from perfkit._diff.pair import SIDES, Benchmark, Pair, SideFailed
from perfkit._diff.pairing import Pairing
from perfkit._diff.scratch import scratch_folder
from perfkit._diff.survey import Survey
from perfkit._diff.views import make_view
from perfkit._machine.facts import Machine
from perfkit._machine.grid import make_grid
from perfkit._machine.progress import drawn_progress
from perfkit._machine.threads import checked_count
from perfkit._measure import benchmark_file
from perfkit._measure.job import checked_seconds
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.workers.worker import STARTUP_S
from perfkit._results import Result, ResultWarning
from perfkit._results.comparing.comparison import Comparison, checked_limit
from perfkit._results.comparing.moves import find_moves
from perfkit._results.stats.interval import FEWEST_BLOCKS
from perfkit._results.wording.units import format_time

Given = str | PathLike[str] | None

_MEASURING_SHARE = 0.95  # of the budget; starting the command and cleaning up take the rest
# The fewest pairs may take this many budgets, plus these seconds, before the budget is refused.
_MOST_BUDGETS, _GRACE_S = 2, 20.0


def diff(
    benchmark: str,
    git: Given | Sequence[Given] = None,
    python: Given | Sequence[Given] = None,
    build: str | None = None,
    budget: float = 30,
    *,
    limit: float = 0.1,
    n_range: Iterable[float] | float | None = None,
    threads: int | None = None,
    settings: Mapping[str, Any] | None = None,
    show_progress: bool = True,
) -> Comparison:
    """Time one benchmark on two versions of the code, in turns, and say what changed.

    Args:
        benchmark: `"file.py:name"`, where the name is a dict of `sweep`'s arguments, a study, or a
            function that returns one. Both sides run this one file.
        git: The revisions before and after, where None is the working tree. One alone is compared
            with the working tree. With neither `git` nor `python`, it is `("main", None)`.
        python: The interpreters before and after, where None is this one.
        build: A shell command that runs in each checkout, to compile extensions in place.
        budget: The seconds for all but the build. Timing ends sooner once every row is settled.
        limit: The slowdown that matters, as a fraction. A row is timed further while its interval
            holds it. Give `regressions` the same number.
        n_range, threads: In place of the benchmark's own.
        settings: Arguments for a benchmark that is a function: numbers, text and lists.

    Returns:
        What `compare` returns, with `sides`. A kernel that now fails, is cut off for slowness or
        gives another answer is among its `failures`.

    Raises:
        ValueError: If it cannot show that each side ran its own code, or cannot check a kernel.
    """
    allowed = Budget(checked_seconds("budget", budget) or math.inf)
    limit = checked_limit("limit", limit)
    revisions, pythons = versions.two_of("git", git), versions.two_of("python", python)
    revisions = revisions or (None if pythons else ("main", None))
    if build is not None and not (isinstance(build, str) and revisions):
        raise ValueError("build is a shell command that runs in each checkout, so it needs git")
    file, subject = (
        benchmark_file.file_of(benchmark).resolve(),
        _benchmark(benchmark, settings, n_range, threads),
    )
    with ExitStack() as stack:
        draw = stack.enter_context(drawn_progress(show_progress))
        both = versions.named_versions(
            file, revisions, pythons, stack.enter_context(scratch_folder())
        )
        changed = []
        if tree := both[0].tree:
            changed = versions.check_out(both, tree, will_build=bool(build))
            if build:
                start = time.monotonic()
                build_both(both, changed, build, lambda text: draw(0, text))
                allowed.exclude(time.monotonic() - start)
            text = file.read_text("utf-8", "replace") + json.dumps(subject.settings)
            for version in both:
                make_view(tree, version, file, text)
            changed = [path for path in changed if tree / path != file]
        first = stack.enter_context(closing(Pair(both, subject, is_watched=True)))
        pair = stack.enter_context(closing(Pair(both, subject)))
        try:
            return _compared(first, pair, allowed, limit, changed, draw)
        except RuntimeError as error:
            hint = versions.lacking(both, changed)  # it may say why an import failed
            raise RuntimeError(". ".join(filter(None, [str(error), hint]))) from None


def _benchmark(
    target: str, settings: Mapping[str, Any] | None, n_range: Any, threads: int | None
) -> Benchmark:
    overrides: dict[str, Any] = {}
    if n_range is not None:
        overrides["n_range"] = make_grid(n_range, False, None).given
    if threads is not None:
        overrides["threads"] = checked_count(threads, "threads")
    try:
        json.dumps(settings := dict(settings or {}))
    except TypeError as error:
        raise TypeError(f"settings must be numbers, text and lists: {error}") from None
    return Benchmark(target, settings, overrides)


def _compared(
    first: Pair,
    pair: Pair,
    budget: Budget,
    limit: float,
    changed: Sequence[Path],
    draw: Callable[[float, str], None],
) -> Comparison:
    survey, spent = Survey(first, pair, budget), budget.elapsed

    def require_time() -> None:
        draw(min(spent() / budget.total, 1), "Checking")
        needed = spent() + FEWEST_BLOCKS * sum(row.cost_s for row in survey.rows)
        if needed > _MOST_BUDGETS * budget.total + _GRACE_S:
            raise ValueError(
                f"a budget of {format_time(budget.total)} is too short, since this benchmark needs "
                f"{format_time(needed)} at the least. Raise it, or use fewer or smaller sizes"
            )

    survey.run(require_time)
    if not survey.rows and not survey.failures:
        survey.require_proof()
        cause = survey.first_error or "the sides share no kernel or no size"
        raise RuntimeError(f"nothing could be compared: {cause}")
    differ = pair.versions[0].python != pair.versions[1].python
    try:
        origins = [first.ask(side, STARTUP_S, "origins", differ) for side in SIDES]
    except SideFailed as failure:
        raise RuntimeError(f"{pair.versions[failure.side]}: {failure}") from None
    first.close()
    sides, notes = checked_sides(pair.versions, origins, changed)
    survey.require_proof()
    require_time()
    pairing = Pairing(
        pair, survey, limit, Budget(_MEASURING_SHARE * budget.total - spent(), whole=budget)
    )
    pairing.run(lambda: draw(min(spent() / budget.total, 1), f"Pair {pairing.count + 1}"))
    survey.require_proof()
    results = _results(pairing, survey)
    notes += dict.fromkeys([*pairing.notes, *_conditions(results)])
    if budget.left() < 0:
        slowest = [
            f", of which {r.label!r} is the slowest"
            for r in sorted(survey.rows, key=lambda r: r.cost_s)
        ]
        text = (
            f"The budget of {format_time(budget.total)} was too short: it took "
            f"{format_time(spent())} to get an interval for every row{''.join(slowest[-1:])}."
        )
        notes.append(ResultWarning(text, "budget"))
    return Comparison(
        *pairing.changes(),
        find_moves(results[:1], results[1:], results[0].labels) if results else (),
        (*survey.warnings(), *notes),
        tuple(survey.failures),
        tuple(survey.failures.values()),
        sides,
        tuple(Machine(versions=each["used"]) for each in origins),
    )


def _results(pairing: Pairing, survey: Survey) -> list[Result]:
    """One for each side."""
    rows = {(row.label, row.size): row for row in survey.rows}
    labels, sizes = list(dict.fromkeys(k for k, _ in rows)), sorted({n for _, n in rows})
    tables = (
        [
            [pairing.cell(rows[k, n], side) if (k, n) in rows else None for n in sizes]
            for k in labels
        ]
        for side in SIDES
    )
    return [Result(labels, sizes, each, noise_band=survey.noise_band) for each in tables if rows]


def _conditions(sides: Sequence[Result]) -> Iterator[ResultWarning]:
    for name, each in zip(versions.NAMES, sides, strict=False):
        yield from each._conditions
        for label, rare in zip(each.labels, each._ranking.estimates.rare, strict=True):
            text = f"{label!r}: a few calls {name} took far longer than the rest, and they count."
            yield from [ResultWarning(text, "conditions", [label])] * bool(rare.share)
