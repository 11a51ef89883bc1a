"""A repository whose library advances a clock of its own, so that every time is exact."""

import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from perfkit._cli import app

CLOCK = "now = 0\ndef spend(ns):\n    global now\n    now += round(ns)\n"
BENCH = """
import clock, lib
import numpy as np

def of(names, **options):
    kernels = {name: lambda x, name=name: getattr(lib, name)(x) for name in names.split()}
    return {"kernels": kernels, "n_range": [10, 100], "clock": lambda: clock.now, **options}

one = of("f")
"""
FINDER = """
import sys
from importlib.util import spec_from_file_location

class Finder:
    def find_spec(self, name, path=None, target=None):
        return spec_from_file_location(name, {file!r}) if name == "lib" else None

sys.meta_path.insert(0, Finder())
"""


def command(*words):
    return CliRunner().invoke(app, ["diff", *map(str, words)])


def library(factor=1, more=""):
    return f"from clock import spend\ndef f(n):\n    spend({factor} * 1e5 * n)\n{more}"


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")
        self.write({"bench.py": BENCH, "clock.py": CLOCK})

    def git(self, *words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=", *words]
        done = subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", ".")
        self.git("commit", "--message=change")
        return self.git("rev-parse", "HEAD")

    def state(self):
        """Every file, those of git included."""
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    def target(self, name="one"):
        return f"{self.folder}/bench.py:{name}"


def bare_python(folder, files):
    """An environment that has NumPy and these files, and nothing else."""
    import numpy

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for path in Path(numpy.__file__).parents[1].glob("numpy*"):
        (packages / path.name).symlink_to(path)
    for name, text in files.items():
        (packages / name).parent.mkdir(parents=True, exist_ok=True)
        (packages / name).write_text(text)
    return str(folder / "bin/python")
