"""Running `--build` in a checkout."""

import os
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from perfkit._diff import checkouts
from perfkit._diff.versions import Version, naming
from perfkit._measure.workers.worker import Worker


def build_each(
    versions: Sequence[Version], changed: Sequence[Path], command: str, say: Callable[[str], None]
) -> None:
    # A file that only the working tree has may be left from an earlier build.
    common = {path for path in changed if all((v.checkout / path).exists() for v in versions)}
    for version in versions:
        say(f"Building {version}")
        _make_newest(version.checkout, set(changed) if version.revision else common)
        _build(version, command)


def _build(version: Version, command: str) -> None:
    run = partial(
        subprocess.run,
        command,
        shell=True,
        cwd=version.checkout,
        env=version.with_python(checkouts.plain_environment()),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    with naming(version), Worker() as worker:  # what a worker starts ends with us, however we end
        done = worker.call(run)
        if done.returncode:
            lines = [line.strip() for line in done.stdout.strip().splitlines()]
            telling = [line for line in lines if "error:" in line.lower()][:1] or lines[-1:]
            cause = f"the build failed with exit status {done.returncode}"
            raise RuntimeError(": ".join([cause, *telling]))
    version.is_built = True


def _make_newest(checkout: Path, edited: Collection[Path]) -> None:
    """Build tools go by age, and would keep a generated file that only seems up to date."""
    files = [path for path in checkouts.files_in(checkout) if not (checkout / path).is_symlink()]
    ages = {path: (path in edited, (checkout / path).stat().st_mtime_ns) for path in files}
    now = int(time.time())
    times = {age: now - n for n, age in enumerate(sorted(set(ages.values()), reverse=True), 1)}
    for path, age in ages.items():
        os.utime(checkout / path, (times[age], times[age]))
