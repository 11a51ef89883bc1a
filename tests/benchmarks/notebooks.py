"""Whether each notebook's last sentence agrees with its timings on a busy machine.

`python -m tests.benchmarks.notebooks [NUMBER...]`. The slow tests check them all when it is idle.
"""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks.busy import busy_processes
from tests.widgets.notebooks import NOTEBOOKS, checked_answer, executed


def main(*numbers):
    for path in (each for each in NOTEBOOKS if not numbers or int(each.stem[:2]) in numbers):
        with tempfile.TemporaryDirectory() as folder:
            with busy_processes():
                outputs, found = executed(path, Path(folder))
            print(f"{path.stem}: {checked_answer(path, outputs, found)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
