"""`diff`, the way in."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from perfkit._diff import checkouts, versions
from perfkit._diff.benchmark import Benchmark, checked_benchmark
from perfkit._diff.building import build_each
from perfkit._diff.changed_lines import changed_lines
from perfkit._diff.origins import checked_sides, origins_of
from perfkit._diff.pair import SIDES, Pair
from perfkit._diff.pairing import Pairing
from perfkit._diff.scratch import scratch_folder
from perfkit._diff.suite_survey import survey_of
from perfkit._diff.survey import Survey
from perfkit._diff.views import make_view
from perfkit._machine.facts import Machine
from perfkit._machine.progress import Draw, drawn_progress
from perfkit._measure.job import checked_seconds
from perfkit._measure.sampling.budget import Budget
from perfkit._results import Result, ResultWarning
from perfkit._results.comparing.comparison import Comparison, checked_limit
from perfkit._results.comparing.moves import find_moves
from perfkit._results.stats.interval import FEWEST_BLOCKS
from perfkit._results.wording.units import format_time

Given = str | PathLike[str] | None

# The default budget. A suite gets more for each row, and at least enough for so many pairs.
DEFAULT_S, _ROW_S, _LEAST_PAIRS = 30.0, 1.5, 6
_MEASURING_SHARE = 0.95  # of the budget; starting the command and cleaning up take the rest
# The fewest pairs may take this many budgets, plus these seconds, before the budget is refused.
_MOST_BUDGETS, _GRACE_S = 2, 20.0


def diff(
    benchmark: str,
    git: Given | Sequence[Given] = None,
    python: Given | Sequence[Given] = None,
    build: str | None = None,
    budget: float | None = None,
    *,
    limit: float = 0.1,
    n_range: Iterable[float] | float | None = None,
    threads: int | None = None,
    settings: Mapping[str, Any] | None = None,
    select: str | None = None,
    why: bool = False,
    show_progress: bool = True,
) -> Comparison:
    """Time one benchmark on two versions of the code, in turns, and say what changed.

    Args:
        benchmark: `"file.py:name"`, where the name is a dict of `sweep`'s arguments, a study, or a
            function that returns one. Or the path of an asv or a pytest suite. Both sides run the
            working tree's.
        git: The revisions before and after, where None is the working tree. One alone is compared
            with the working tree. With neither `git` nor `python`, it is `("main", None)`.
        python: The interpreters before and after, where None is this one.
        build: A shell command that runs in each checkout, to compile extensions in place.
        budget: The seconds for all but the build. Timing ends sooner once every row is settled.
            The default is 30, and grows with a suite.
        limit: The slowdown that matters, as a fraction. A row is timed further while its interval
            holds it. Give `regressions` the same number.
        n_range, threads: In place of the benchmark's own.
        settings: Arguments for a benchmark that is a function: numbers, text and lists.
        select: Parts of the labels to run, joined by and, or and not, as for pytest's `-k`.
        why: Whether to find the lines behind the largest changes, which is not part of the budget.

    Returns:
        What `compare` returns, with `sides`. A kernel that now fails, is cut off for slowness or
        gives another answer is among its `failures`.

    Raises:
        ValueError: If it cannot show that each side ran its own code, or cannot check a kernel.
    """
    allowed = Budget(checked_seconds("budget", budget) or DEFAULT_S)
    limit = checked_limit("limit", limit)
    revisions, pythons = versions.two_of("git", git), versions.two_of("python", python)
    revisions = revisions or (None if pythons else ("main", None))
    if build is not None and not (isinstance(build, str) and revisions):
        raise ValueError("build is a shell command that runs in each checkout, so it needs git")
    subject = checked_benchmark(benchmark, select, settings, n_range, threads)
    with ExitStack() as stack:
        draw = stack.enter_context(drawn_progress(show_progress))
        place = stack.enter_context(scratch_folder())
        both = versions.named_versions(subject.path, revisions, pythons, place)
        changed = _prepared(both, subject, build, allowed, draw)
        first = stack.enter_context(closing(Pair(both, subject, is_watched=True)))
        pair = stack.enter_context(closing(Pair(both, subject)))
        try:
            survey = survey_of(first, pair, allowed)
            grows = budget is None and bool(subject.suite)
            found = _compared(survey, allowed, grows, limit, changed, draw)
        except RuntimeError as error:
            hint = versions.lacking(both, changed)  # it may say why an import failed
            raise RuntimeError(". ".join(filter(None, [str(error), hint]))) from None
        if why:
            draw(1, "Finding the lines")
            lines, notes = changed_lines(pair, survey.rows, found.changes, found.sides)
            found = replace(found, lines=lines, warnings=(*found.warnings, *notes))
        return found


def _prepared(
    both: Sequence[versions.Version],
    subject: Benchmark,
    build: str | None,
    budget: Budget,
    draw: Draw,
) -> list[Path]:
    """Makes the checkouts, and returns the files in which they differ."""
    if not (tree := both[0].tree):
        return []
    for version in both:
        versions.check_out(version, tree)
        subject.put_in(version, tree)
    changed = checkouts.changed_files(both[0].checkout, both[1].checkout)
    if build:
        start = time.monotonic()
        build_each(both, changed, build, lambda text: draw(0, text))
        budget.exclude(time.monotonic() - start)
    for version in both:
        if not build:
            versions.lend_generated_source(version, tree)
        make_view(tree, version, subject.path, subject.text)
    return [path for path in changed if tree / path != subject.path]


def _compared(
    survey: Survey, budget: Budget, grows: bool, limit: float, changed: Sequence[Path], draw: Draw
) -> Comparison:
    pair, spent = survey.other, budget.elapsed
    if grows:
        budget.total += _ROW_S * len(survey.points)

    def require_time() -> None:
        if grows:
            pair_s = survey.start_s + sum(row.cost_s for row in survey.rows)
            budget.total = max(budget.total, spent() + _LEAST_PAIRS * pair_s)
        draw(min(spent() / budget.total, 1), "Checking")
        needed = spent() + FEWEST_BLOCKS * sum(row.cost_s for row in survey.rows)
        if needed > _MOST_BUDGETS * budget.total + _GRACE_S:
            raise ValueError(
                f"a budget of {format_time(budget.total)} is too short, since this benchmark needs "
                f"{format_time(needed)} at the least. Raise it, or use fewer or smaller sizes"
            )

    survey.run(require_time)
    if not survey.failures:
        survey.require_rows()
    origins = origins_of(survey.first)
    sides, notes = checked_sides(pair.versions, origins, changed)
    survey.require_proof()
    require_time()
    pairing = Pairing(
        pair, survey, limit, Budget(_MEASURING_SHARE * budget.total - spent(), whole=budget)
    )
    pairing.run(lambda: draw(min(spent() / budget.total, 1), f"Pair {pairing.count + 1}"))
    survey.require_proof()
    results = _results(pairing, survey)
    has_moves = results and len(results[0].n_range) > 1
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
        find_moves(results[:1], results[1:], results[0].labels) if has_moves else (),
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
            text = f"{label!r}: {name} the change, a few calls took far longer, and they count."
            yield from [ResultWarning(text, "conditions", [label])] * bool(rare.share)
