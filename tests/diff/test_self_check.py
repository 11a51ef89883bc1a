"""The check that `perfkit race --answers diff` makes."""

import subprocess
from pathlib import Path

from perfkit._results.comparing.changes import Change
from perfkit._results.comparing.comparison import Comparison
from perfkit._self_checks import diffs


def test_each_function_is_counted_by_itself_against_the_work_that_was_added(monkeypatch):
    def sees_only_python(target, git, limit, show_progress):
        show = ["git", "show", f"{git[1]}:library.py"]
        names = {}
        exec(subprocess.check_output(show, cwd=Path(target).parent), names)
        ratio = 1 + names["PERCENT"] / 100
        word = "slower" if ratio > 1 else "same"
        rows = (
            Change("python", 10, 1, ratio, ratio, ratio - 0.01, ratio + 0.01, word),
            Change("numpy", 10, 1, 1, 1, 0.8, 1.2, "unclear"),
        )
        return Comparison(rows, rows, (), ())

    monkeypatch.setattr(diffs, "diff", sees_only_python)
    found = diffs.measure_diffs(2, lambda *_: None)
    counts = [(row.function, row.percent, row.failed, row.slower, row.unclear) for row in found]
    assert counts == 2 * [
        *[("python", 0, 0, 0, 0), ("numpy", 0, 0, 0, 2)],
        *[("python", 5, 0, 2, 0), ("numpy", 5, 0, 0, 2)],
        *[("python", 10, 2, 2, 0), ("numpy", 10, 0, 0, 2)],
    ]
    assert [row.is_busy for row in found] == [False] * 6 + [True] * 6
