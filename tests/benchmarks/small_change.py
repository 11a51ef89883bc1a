"""How often `diff` finds 3% more work in 15 s, and whether a slow setup harms the other rows.

`python -m tests.benchmarks.small_change [RUNS]`. Two functions share each run, at three sizes.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import perfkit as pk
from perfkit._self_checks.diffs import _BENCHMARK, _LIBRARY
from tests.diff.repository import Repository

MORE = """
import time

both["noise_band"] = 0.01
quick = {f"quick {k}": library.python for k in range(18)}
beside = dict(
    kernels={**quick, "slow": library.python},
    n_range=[5000],
    setup=[range] * 18 + [lambda n: time.sleep(2) or range(n)],
)
"""


def main(runs=20):
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder, "project"))
        files = {"bench.py": _BENCHMARK + MORE, "library.py": _LIBRARY.format(percent=0, number=0)}
        repository.commit(files)
        for percent in (3, 0):
            repository.write({"library.py": _LIBRARY.format(percent=percent, number=1)})
            found = [pk.diff(f"{repository.folder}/bench.py:both", budget=15) for _ in range(runs)]
            for rows in zip(*(each.overall for each in found), strict=True):
                change = sorted(row.ratio for row in rows)[runs // 2] - 1
                slower = sum(row.outcome == "slower" for row in rows)
                print(
                    f"{percent}% more, {rows[0].label}: {change:+.1%}; slower in {slower} of {runs}"
                )
        start, found = time.monotonic(), pk.diff(f"{repository.folder}/bench.py:beside")
        outcomes = Counter(row.outcome for row in found.changes if row.label != "slow")
        print(f"Beside a setup of 2 s: {dict(outcomes)}, in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
