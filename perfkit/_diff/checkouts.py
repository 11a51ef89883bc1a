"""Revisions and the work tree, copied to a temporary place. The repository is only read."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import psutil

MOST_UNTRACKED_BYTES = 1 << 30

# In a git hook these name the user's own index and repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SETTINGS = (
    "splitIndex=false",
    "sparseCheckout=false",
    "fsmonitor=false",
    f"hooksPath={os.devnull}",
)
_SUBMODULE = "160000"


class GitError(RuntimeError):
    pass


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATIONS}


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    if not shutil.which("git"):
        raise FileNotFoundError("comparing revisions needs git, which is not installed")
    environment = plain_environment() | ({"GIT_INDEX_FILE": str(index)} if index else {})
    settings = [word for setting in _SETTINGS for word in ("-c", f"core.{setting}")]
    command = ["git", "--no-optional-locks", "-C", str(folder), *settings, *arguments]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr).strip().partition("\n")[0])
    return os.fsdecode(done.stdout).removesuffix("\n")


def _listed(folder: Path, command: str, *arguments: str, index: Path | None = None) -> list[str]:
    return list(filter(None, _git(folder, command, "-z", *arguments, index=index).split("\0")))


def work_tree(benchmark: Path) -> Path:
    """That of the benchmark, or else that of the current folder."""
    for folder in (benchmark.resolve().parent, Path.cwd()):
        try:
            return Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()
        except GitError as error:
            cause = error
    raise ValueError(f"neither {benchmark} nor the current folder is in a git repository ({cause})")


def commit_of(tree: Path, revision: str) -> str:
    def commit(name: str) -> str:
        try:
            return _git(tree, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except GitError:
            return ""

    if found := commit(revision):
        return found
    hint = ""
    if commit(f"origin/{revision}"):
        hint = f"; it has origin/{revision}"
    elif _git(tree, "rev-parse", "--is-shallow-repository") == "true":
        hint = "; this clone is shallow, so fetch it first"
    raise ValueError(f"{tree} has no revision {revision!r}{hint}")


def has_changes(tree: Path) -> bool:
    return bool(_git(tree, "status", "--porcelain"))


def export(tree: Path, commit: str, target: Path) -> None:
    """Through an index of its own. `git worktree` would write to the repository."""
    target.mkdir(parents=True, exist_ok=True)
    index = target.with_name(f"{target.name}.perfkit-index")
    _git(tree, "read-tree", commit, index=index)
    _git(tree, "checkout-index", "--all", f"--prefix={target}/", index=index)
    entries = _listed(tree, "ls-files", "--stage", index=index)
    index.unlink()
    for facts, _, path in (entry.partition("\t") for entry in entries):
        if facts.startswith(_SUBMODULE) and (tree / path / ".git").exists():
            export(tree / path, facts.split()[1], target / path)


def copy_work_tree(tree: Path, target: Path) -> None:
    """The tracked files as they are now, and the new ones that git does not ignore."""
    target.mkdir(parents=True, exist_ok=True)
    for path in dict.fromkeys([*_listed(tree, "ls-files", "--cached"), *_untracked(tree)]):
        source = tree / path
        if source.is_symlink() or source.is_file():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target / path, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_work_tree(source, target / path)


def _untracked(tree: Path) -> Iterator[str]:
    paths, size = _listed(tree, "ls-files", "--others", "--exclude-standard"), 0
    environments = tuple(p.removesuffix("pyvenv.cfg") for p in paths if p.endswith("/pyvenv.cfg"))
    for path in (path for path in paths if not path.startswith(environments)):
        if (size := size + (tree / path).lstat().st_size) > MOST_UNTRACKED_BYTES:
            raise ValueError(
                f"the untracked files, such as {path}, take more than "
                f"{MOST_UNTRACKED_BYTES >> 30} GiB; let git ignore those that are not code"
            )
        yield path


def ignored_modules(tree: Path) -> tuple[list[str], list[str]]:
    """Generated source inside packages, such as `_version.py`, and compiled extensions."""
    paths = _listed(tree, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    inside = [path for path in paths if (tree / path).with_name("__init__.py").exists()]
    extensions = [path for path in paths if path.endswith(tuple(EXTENSION_SUFFIXES))]
    return [path for path in inside if path.endswith(".py")], extensions


def run_build(command: str, folder: Path, environment: Mapping[str, str]) -> None:
    with psutil.Popen(
        command,
        shell=True,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as build:
        try:
            output, _ = build.communicate()
        except BaseException:
            with suppress(psutil.Error):  # Ctrl-C may have ended it already
                for process in [build, *build.children(recursive=True)]:
                    with suppress(psutil.Error):
                        process.kill()
            raise
    if build.returncode:
        lines = [line.strip() for line in output.strip().splitlines()]
        telling = [line for line in lines if "error:" in line.lower()][:1] or lines[-1:]
        cause = f"the build failed with exit status {build.returncode}"
        raise RuntimeError(": ".join([cause, *telling]))
