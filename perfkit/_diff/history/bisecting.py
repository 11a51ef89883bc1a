"""`bisect`, the way in."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

from perfkit._diff import checkouts
from perfkit._diff.benchmark import checked_benchmark
from perfkit._diff.history import findings
from perfkit._diff.history.bisection import Bisection, is_open, moved
from perfkit._diff.history.commits import Commits, commits_between
from perfkit._diff.history.copies import Copies
from perfkit._diff.history.search import Search
from perfkit._diff.scratch import scratch_folder
from perfkit._diff.versions import interpreter
from perfkit._machine.progress import drawn_progress
from perfkit._measure.job import checked_seconds
from perfkit._measure.sampling.budget import Budget
from perfkit._results import ResultWarning
from perfkit._results.comparing.history import Drift, History, Step
from perfkit._results.wording.units import format_time, some_of

DEFAULT_S, _PURSUIT = 240.0, 4  # by default, a first step is pursued for so many times as long


def bisect(
    benchmark: str,
    old: str,
    new: str = "HEAD",
    *,
    python: str | PathLike[str] | None = None,
    build: str | None = None,
    budget: float | None = None,
    n_range: Iterable[float] | float | None = None,
    threads: int | None = None,
    settings: Mapping[str, Any] | None = None,
    select: str | None = None,
    why: bool = False,
    show_progress: bool = True,
) -> History:
    """Find each commit after `old`, up to `new`, that made a benchmark slower or faster.

    Args:
        python: The interpreter that runs every commit, if not this one.
        budget: The seconds after which no new measurement starts. Builds are not counted. The
            default is 240, or up to 960 while it pursues a first step.
        benchmark, build, n_range, threads, settings, select, why: As for `diff`.

    After Ctrl-C, or when the budget ends, it returns what it has found. The same call then goes on
    from there.
    """
    allowed = Budget(checked_seconds("budget", budget) or DEFAULT_S)
    if not all(isinstance(each, str) for each in (old, new, build or "")):
        raise TypeError(f"old, new and build must be text, got {old!r}, {new!r} and {build!r}")
    subject = checked_benchmark(benchmark, select, settings, n_range, threads)
    if not subject.suite:  # an answer may well have changed on purpose in a long history
        subject.overrides["equality_check"] = None
    tree, python = checkouts.work_tree(subject.path), interpreter(python)
    commits = commits_between(tree, old, new)
    with drawn_progress(show_progress) as draw, scratch_folder() as place:
        copies = Copies(tree, subject, python, build, place, allowed)
        work = Bisection(tree, subject, commits, copies, allowed)
        work.survey(lambda: draw(0, "Checking"))
        rows = [(row.label, row.size) for row in work.rows]
        file = findings.file_for(
            commits.old, commits.new, subject, subject.text, python, build, why, rows
        )
        earlier = findings.loaded(file)
        work.found = earlier if earlier.evidence.levels else work.found

        def after_each(commit: str) -> None:
            work.found.save(file)
            draw(min(allowed.elapsed() / allowed.total, 1), f"Commit {commit[:9]}")

        is_done = None
        with suppress(KeyboardInterrupt):
            is_done = work.run(why, budget or _PURSUIT * DEFAULT_S, after_each)
    if is_done:
        file.unlink(missing_ok=True)
    else:
        kind, ending = "budget", f"The search outlasted its budget of {format_time(allowed.total)}"
        if is_done is None:
            kind, ending = "interrupted", "The search was interrupted"
        text = f"{ending}, so steps may be missing. Run it again to go on."
        work.notes.insert(0, ResultWarning(text, kind))
    return _history(work, commits)


def _history(work: Bisection, commits: Commits) -> History:
    found, order = work.found, list(dict.fromkeys([commits.chains[0][0], *commits.parents]))
    levels, notes = found.evidence, work.notes
    ran = {c for row, own in levels.levels.items() for c in own if levels.level(row, c) is not None}
    skipped = {c: found.failures[c] for c in order if c in found.failures and c not in ran}
    for commit in (c for c in order if c in found.failures and c in ran):
        text = f"Some rows failed at {commit[:9]}: {found.failures[commit]}"
        notes.append(ResultWarning(text, "left out", cause=found.failures[commit]))
    steps, search = [], Search(commits, len(work.rows), work.band, found.evidence)
    places = {(row.label, row.size): place for place, row in enumerate(work.rows)}
    for gap in sorted(found.changes, key=lambda gap: order.index(gap.later)):
        chain = next(each for each in commits.chains if gap.later in each[1:])
        between = tuple(chain[chain.index(gap.earlier) + 1 : chain.index(gap.later)])
        own = (c for c in found.changes[gap] if search.is_step(places[c.label, c.size or 0], gap))
        if changes := moved(own):
            lines, subject = tuple(found.lines.get(gap, ())), commits.subjects[gap.later]
            steps.append(Step(gap.later, gap.earlier, subject, changes, between, lines))
        if names := [repr(c.label) for c in found.changes[gap] if is_open(c, work.band)]:
            text = f"Too noisy to tell whether {gap.later[:9]} changed {some_of(names, 3)}."
            notes.append(ResultWarning(text, "noise"))
    drifts = [Drift(*gap, moved(rows)) for gap, rows in found.drifts.items() if moved(rows)]
    seconds = {
        (row.label, row.size): tuple(
            math.nan if (x := levels.level(place, commit)) is None else usual * math.exp(x)
            for commit in order
        )
        for place, row in enumerate(work.rows)
        for usual in [work.seconds.get(place, row.before_s)]
    }
    main = frozenset(commits.chains[0])
    return History(tuple(steps), tuple(drifts), skipped, tuple(order), seconds, tuple(notes), main)
