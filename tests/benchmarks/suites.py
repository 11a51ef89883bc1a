"""How often the gate is right on a suite of 50 rows, and `bisect` on a planted history.

`python -m tests.benchmarks.suites [RUNS [CHECK...]]`, of same, busy, slower and history.
"""

import random
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import perfkit as pk
from tests.benchmarks.busy import busy_processes
from tests.diff.repository import Repository

LIBRARY = """
import json, re
import numpy as np

def loops(n):
    return sum(i * i for i in range(round(n * {factor}) if n == 1000 else n))
def sorts(n): return sorted(range(n), key=str)
def dumps(n): return json.dumps([{{"key": i}} for i in range(n)])
def finds(n): return re.findall("[a-c]+", "abcdef" * n)
def computes(n): return np.tanh(np.arange(10.0 * n)).sum()
"""
SUITE = """
import library, pytest

@pytest.mark.parametrize("n", [10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000])
@pytest.mark.parametrize("name", ["loops", "sorts", "dumps", "finds", "computes"])
def test_speed(benchmark, name, n):
    benchmark(getattr(library, name), n)
"""
PLANTED = """
import library, more

def time_both():
    sum(i * i for i in range(round(5000 * library.FACTOR * more.FACTOR)))
"""


def gate(repository, factor):
    """Whether it fails for just the rows that are slower."""
    repository.commit({"test_speed.py": SUITE, "library.py": LIBRARY.format(factor=1.0)})
    repository.write({"library.py": LIBRARY.format(factor=factor) + "# changed\n"})
    found = pk.diff(str(repository.folder / "test_speed.py"), limit=0.05)
    failing = [row.label for row in found.regressions(0.05)]
    return failing == ["test_speed.py::test_speed[loops-1000]"] * (factor > 1), found.verdict


def history(repository):
    """Of 30 commits, 6 are on a merged branch. It has one step, and the main line another."""
    first = repository.commit({"library.py": "FACTOR = 1", "more.py": "FACTOR = 1"})
    step, inside = random.randrange(1, 22), random.randrange(6)
    broken, planted = random.choice([n for n in range(22) if abs(n - step) > 1]), set()

    def commit(name, is_step, is_after):
        factor = factors[name] if is_after else 1
        made = repository.commit({name: f"FACTOR = {factor}  # {random.random()}"})
        planted.update([made] * is_step)

    factors = {name: random.choice([1.1, 1 / 1.1]) for name in ("library.py", "more.py")}
    for n in range(23):
        if n == 8:
            repository.git("checkout", "-b", "side", first if broken == 7 else "HEAD")
            for k in range(6):
                commit("more.py", k == inside, k >= inside)
            repository.git("checkout", "main")
        if n == (17 if broken == 15 else 16):
            repository.git("merge", "side", "--message=merge")
        if n == broken:
            repository.commit({"library.py": "import missing"})
        else:
            commit("library.py", n == step, n >= step)
    repository.write({"benchmarks/planted.py": PLANTED})
    found = pk.bisect(str(repository.folder / "benchmarks"), first)
    return {each.commit for each in found.steps} == planted and not found.drifts, found.verdict


CHECKS = {
    "same": lambda repository: gate(repository, 1.0),
    "busy": lambda repository: gate(repository, 1.0),
    "slower": lambda repository: gate(repository, 1.1),
    "history": history,
}


def main(runs=20, *names):
    for name in names or CHECKS:
        right, seconds = 0, []
        for _ in range(int(runs)):
            load = busy_processes() if name == "busy" else nullcontext()
            with tempfile.TemporaryDirectory() as folder, load:
                start = time.monotonic()
                is_right, verdict = CHECKS[name](Repository(Path(folder, "project")))
                right, seconds = right + is_right, [*seconds, time.monotonic() - start]
            print(f"  {is_right}, {seconds[-1]:.0f} s: {verdict}", flush=True)
        print(f"{name}: right in {right} of {runs}, in {min(seconds):.0f} to {max(seconds):.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
