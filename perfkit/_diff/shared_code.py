"""Refusing a diff in which a change may lie behind something that both sides share."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from perfkit._diff import lfs
from perfkit._diff.footprints import Footprint
from perfkit._diff.versions import Version
from perfkit._diff.views import CODE, COMPILED

_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".i", ".f", ".f90", ".rs", ".go", ".zig"}
_ENTRY_POINT = re.compile(rb"(?:PyInit_|_MODULE\(\s*|#\[pymodule\][^{]*?(?:fn|mod)\s+)(\w+)")
# No code is made from these.
_INERT = re.compile(
    r"^(docs?/|tests?/|examples?/|\.|mkdocs)|\.(md|rst|ipynb)$"
    r"|(^|/)((README|LICEN[CS]E|CHANGE|NEWS|NOTICE|AUTHORS|CITATION)[^/]*|test_\w+\.py)$"
)
_BUILD = "give a --build command that makes it in each checkout"


def objections(
    versions: Sequence[Version], prints: Sequence[Footprint], changed: Sequence[Path]
) -> Iterator[str]:
    """`changed` are the files in which the revisions differ, less the benchmark's."""
    tree = versions[0].tree
    assert tree
    used = prints[0].files | prints[1].files
    shared = dict(sorted(each for each in prints[0].modules & prints[1].modules if each[1].root))
    yield from _installed_copies(versions, prints[0], shared, changed)
    live = {path for path in changed if path in used or not _INERT.search(path.as_posix())}
    for path in changed:
        folders = path.parents if path in live else ()  # a program may read anything in one
        if reached := [each for each in (path, *folders) if tree / each in used]:
            yield (
                f"the benchmark reached {tree / reached[0]} in the working tree, though {path} "
                "differs between the sides; name it relative to the current folder or to __file__"
            )
        pointers = [bool(lfs.pointed_to(version.checkout / path)) for version in versions]
        is_uneven = all((version.checkout / path).exists() for version in versions)
        if any(pointers) and (path in used or (path in live and is_uneven and not all(pointers))):
            yield f"{path} changed, and is only a Git LFS pointer; git lfs fetch both revisions"
    for how in sorted(prints[0].lost | prints[1].lost) if live else ():
        yield (
            f"the benchmark {how}, and perfkit cannot lead that Python to each side's code; keep "
            "what PYTHONPATH holds, and leave out -I and -E"
        )
    unread = sorted(live - used)
    programs = {file for each in prints for _, file in each.programs}
    for file in sorted(file for file in used if _is_in_work_tree(file, versions[0])):
        is_code = file.suffix in CODE or file in programs
        # A version file is made from git itself.
        for path in [] if file.stem.strip("_") == "version" else sorted(live):
            if path in used or (path.suffix == ".py" and path.name != "setup.py"):
                is_source = is_code and _mentions(versions, path, file.name)
            else:
                is_source = is_code or _stem(path) == _stem(file)
            if is_source:
                cause = f"which may be made from {path}, a changed file"
                yield f"both sides used {file}, {cause}; {_BUILD}"
    yield from _compiled_elsewhere(versions, prints[1], unread)


def _mentions(versions: Sequence[Version], path: Path, name: str) -> bool:
    """A program that writes a file names it, while one that imports it leaves out the suffix."""
    files = (version.checkout / path for version in versions)
    return any(file.is_file() and os.fsencode(name) in file.read_bytes() for file in files)


def _is_in_work_tree(file: Path, version: Version) -> bool:
    """And not in an environment that lies there."""
    tree = version.tree
    if not tree or not file.is_relative_to(tree) or not file.is_file():
        return False
    folders = [tree / each for each in file.relative_to(tree).parents[:-1]]
    marks = ("pyvenv.cfg", "conda-meta", "*.dist-info")
    return not any(any(folder.glob(mark)) for folder, mark in product(folders, marks))


def same_file(name: str, file: Path | str, objection: str) -> str:
    return f"before and after imported {name} from the very same file, {file}, but {objection}"


def _installed_copies(
    versions: Sequence[Version], before: Footprint, shared: dict[str, Path], changed: Sequence[Path]
) -> Iterator[str]:
    """Shared modules whose package lies in the repository too."""
    roots: dict[str, set[Path]] = defaultdict(set)  # by the module or folder that is in them
    for path in changed:
        for place, part in enumerate(path.parts):
            roots[_stem(Path(part))].add(Path(*path.parts[:place]))
    # A namespace package may well have other parts that are installed.
    parents = tuple(f"{name}." for name in before.own_modules())
    for name, file in shared.items():
        if name.startswith(parents) and not _is_in_work_tree(file, versions[0]):
            yield same_file(name, file, f"its package comes from the checkouts; {_BUILD}")
        parts = file.parts[-name.count(".") - 1 - (file.name == "__init__.py") :]
        for root, version in product(sorted(roots[_stem(Path(parts[0]))]), versions):
            folder = version.checkout / root
            is_twin = folder.joinpath(*parts).exists() and not (folder / "__init__.py").exists()
            if is_twin and root.joinpath(*parts) not in version.borrowed:
                cure = f"put {root} on PYTHONPATH"
                yield same_file(name, file, f"{root / parts[0]} differs between them; {cure}")


def _compiled_elsewhere(
    versions: Sequence[Version], after: Footprint, unread: Sequence[Path]
) -> Iterator[str]:
    """Extensions and programs of this repository that no checkout built."""
    version = versions[1]
    names, modules = _native_names(version.checkout) if unread else (set(), set())
    found = [(name, file) for name, file in after.modules if file.suffix in COMPILED]
    found += [(_stem(file), file) for _, file in after.programs]
    found += [] if version.is_built else [(name, Path()) for name in after.missing]
    for (name, file), path in product(sorted(found), unread):
        *packages, last = name.split(".")
        is_twin = file.name == path.name or _bare(last) == _bare(_stem(path))
        if not file.root and (version.is_built or _is_revised(file, versions)):
            continue
        if path.suffix == ".py" and path.name != "setup.py" and not (is_twin and file.name):
            continue
        is_ours = (_bare(last) in names or file.name == path.name) and set(packages) <= modules
        if is_ours or _is_installed_from(version, file, len(packages)):
            state = f"from {file}, which was built earlier" if file.name else "nowhere to be found"
            yield f"{path} changed, but {name} is {state}; {_BUILD}"


def _native_names(checkout: Path) -> tuple[set[str], set[str]]:
    """What its sources may be compiled to, and the packages that they may go into."""
    files = list(checkout.rglob("*"))
    names = set()
    for file in (each for each in files if each.suffix.lower() in _SOURCES and each.is_file()):
        names |= {_stem(file), *map(bytes.decode, _ENTRY_POINT.findall(file.read_bytes()))}
    return set(map(_bare, names)), {file.name for file in files}


def _is_installed_from(version: Version, file: Path, depth: int) -> bool:
    """Installers note the folder or the wheel that a package came from."""
    if not version.tree or len(file.parents) <= depth or file.suffix not in COMPILED:
        return False
    source = re.escape(version.tree.as_uri()) + '[/"]'
    return any(
        re.search(source, note.read_text("utf-8"))
        and file.name in note.with_name("RECORD").read_text("utf-8")
        for note in file.parents[depth].glob("*.dist-info/direct_url.json")
    )


def _is_revised(file: Path, versions: Sequence[Version]) -> bool:
    old, new = (lfs.digest_of(version.checkout / file) for version in versions)
    return bool(old and new) and old != new


def _stem(file: Path) -> str:
    return file.name.partition(".")[0]


def _bare(name: str) -> str:
    return name.strip("_").removeprefix("lib") or name
