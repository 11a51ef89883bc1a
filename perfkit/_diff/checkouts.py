"""Revisions and the work tree, copied to a temporary place. The repository is only read."""

import filecmp
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from perfkit._diff import lfs

MOST_UNTRACKED_BYTES = 1 << 30

# In a git hook these name the user's own index and repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SETTINGS = (
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    *lfs.FILTER_OFF,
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
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    command = ["git", "--no-optional-locks", "-C", str(folder), *settings, *arguments]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr).strip().partition("\n")[0])
    return os.fsdecode(done.stdout).removesuffix("\n")


def _listed(folder: Path, command: str, *arguments: str, index: Path | None = None) -> list[str]:
    return list(filter(None, _git(folder, command, "-z", *arguments, index=index).split("\0")))


def work_tree(benchmark: Path) -> Path:
    """That of the benchmark, or else that of the current folder."""
    for folder in (benchmark if benchmark.is_dir() else benchmark.parent, Path.cwd()):
        try:
            return Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()
        except GitError as error:
            cause = error
    raise ValueError(f"neither {benchmark} nor the current folder is in a git repository ({cause})")


def _commit(tree: Path, name: str) -> str:
    try:
        return _git(tree, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except GitError:
        return ""


def commit_of(tree: Path, revision: str) -> str:
    if found := _commit(tree, revision):
        return found
    hint = ""
    if _commit(tree, f"origin/{revision}"):
        hint = f"; it has origin/{revision}"
    elif _git(tree, "rev-parse", "--is-shallow-repository") == "true":
        hint = "; this clone is shallow, so fetch it first"
    raise ValueError(f"{tree} has no revision {revision!r}{hint}")


def log(tree: Path, layout: str, *arguments: str) -> list[str]:
    return _listed(tree, "log", f"--format={layout}", "--no-show-signature", *arguments, "--")


def differing(tree: Path, old: str, new: str) -> list[Path]:
    return list(map(Path, _listed(tree, "diff-tree", "-r", "--name-only", old, new)))


def has_changes(tree: Path) -> bool:
    def is_filled_pointer(entry: str) -> bool:
        """Without the filter, git takes that for a change."""
        digest = entry.startswith(" M ") and lfs.digest_of(tree / entry[3:])
        return bool(digest) and f"oid sha256:{digest}" in _git(tree, "show", f":0:{entry[3:]}")

    return not all(map(is_filled_pointer, _listed(tree, "status", "--porcelain")))


def export(tree: Path, commit: str, target: Path) -> None:
    """Through an index of its own. `git worktree` would write to the repository."""
    target.mkdir(parents=True, exist_ok=True)
    index = target.with_name(f"{target.name}.perfkit-index")
    _git(tree, "read-tree", commit, index=index)
    _git(tree, "checkout-index", "--all", f"--prefix={target}/", index=index)
    entries = [entry.split("\t", 1) for entry in _listed(tree, "ls-files", "--stage", index=index)]
    index.unlink()
    for facts, path in entries:
        if facts.startswith(_SUBMODULE) and (tree / path / ".git").exists():
            if not _commit(tree / path, wanted := facts.split()[1]):
                raise ValueError(
                    f"the submodule {path} lacks the commit {wanted[:9]}; fetch it with "
                    f'git -C "{tree / path}" fetch origin {wanted}'
                )
            export(tree / path, wanted, target / path)
    _fill_pointers(tree, target, (path for _, path in entries))


def files_of(tree: Path) -> list[str]:
    """The tracked ones, and the new ones that git does not ignore."""
    return list(dict.fromkeys([*_listed(tree, "ls-files", "--cached"), *_untracked(tree)]))


def copy_work_tree(tree: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in (paths := files_of(tree)):
        source = tree / path
        if source.is_symlink() or source.is_file():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target / path, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_work_tree(source, target / path)
    _fill_pointers(tree, target, paths)


def _fill_pointers(tree: Path, target: Path, paths: Iterable[str]) -> None:
    storage = _git(tree, "config", "--default", "lfs", "lfs.storage")
    store = tree / _git(tree, "rev-parse", "--git-common-dir") / storage
    for path in paths:
        lfs.fill(target / path, store, tree / path)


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


def ignored(tree: Path) -> list[str]:
    """A folder stands for all that is in it."""
    return _listed(tree, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")


def new_folders(tree: Path) -> list[str]:
    """Empty ones too, which no commit can hold."""
    paths = _listed(tree, "ls-files", "--others", "--exclude-standard", "--directory")
    return [path for path in paths if path.endswith("/")]


def files_in(folder: Path) -> set[Path]:
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


def changed_files(old: Path, new: Path) -> list[Path]:
    files = sorted(str(file) for file in files_in(old) | files_in(new) if file.suffix != ".pyc")
    _, differing, on_one_side = filecmp.cmpfiles(old, new, files, shallow=False)
    return list(map(Path, differing + on_one_side))
