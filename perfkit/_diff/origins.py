"""Where each side's code came from. Timing one copy against itself would read as "no change"."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perfkit._diff.footprints import Footprint
from perfkit._diff.pair import SIDES, Pair, SideFailed
from perfkit._diff.shared_code import objections, same_file
from perfkit._diff.versions import Version, lacking
from perfkit._measure.workers.worker import STARTUP_S
from perfkit._results import ResultWarning
from perfkit._results.comparing.sides import Side
from perfkit._results.wording.units import join_words, some_of

_MOST_NAMED = 5

Origins = dict[str, Any]  # from `Host.origins`


def origins_of(watched: Pair) -> list[Origins]:
    """It ends the pair."""
    differ = watched.versions[0].python != watched.versions[1].python
    try:
        return [watched.ask(side, STARTUP_S, "origins", differ) for side in SIDES]
    except SideFailed as failure:
        raise RuntimeError(f"{watched.versions[failure.side]}: {failure}") from None
    finally:
        watched.close()


def checked_sides(
    versions: Sequence[Version], origins: Sequence[Origins], changed: Sequence[Path]
) -> tuple[tuple[Side, ...], list[ResultWarning]]:
    before, after = origins
    same = {
        name: file for name, file in before["files"].items() if after["files"].get(name) == file
    }
    old, new = ({"python": each["python"], **each["versions"]} for each in origins)
    differing = [name for name in old if old[name] != new.get(name, old[name])]
    for name in same.keys() & differing:
        objection = f"its installed versions are {old[name]} and {new[name]}"
        raise ValueError(same_file(name, same[name], objection))
    is_one_python = before["prefix"] == after["prefix"] and "python" not in differing
    if versions[0].tree:
        prints = list(map(Footprint, versions, origins))
        for objection in objections(versions, prints, changed):
            raise ValueError(objection)
        notes = _check_revisions(versions, prints, changed, is_one_python)
        imported = [_outermost(each.own_modules()) for each in prints]
    else:
        if is_one_python and versions[0].python != versions[1].python:
            raise ValueError(
                f"{versions[0]} and {versions[1]} are one environment, with the very same files"
            )
        notes = ["Both sides are the same interpreter."] if is_one_python else []
        imported = [_outermost(each["files"]) for each in origins]
        if named := [name for name in differing if name != "python"]:
            imported = [{name: each[name] for name in named if name in each} for each in imported]
    sides = (
        Side(v.name, v.revision, v.commit, v.has_changes, v.python, {k: n[k] for k in differing}, i)
        for v, n, i in zip(versions, (old, new), imported, strict=True)
    )
    return tuple(sides), [ResultWarning(text, "conditions") for text in notes]


def _check_revisions(
    versions: Sequence[Version],
    prints: Sequence[Footprint],
    changed: Sequence[Path],
    is_one_python: bool,
) -> list[str]:
    if not any(each.own_modules() for each in prints):
        if not is_one_python:
            return ["The benchmark imported nothing from the repository."]
        raise ValueError(
            f"{versions[0]} and {versions[1]} imported the very same files, and none from the "
            f"repository {versions[0].tree}. The benchmark is the same on both sides, so the "
            "code under test must be in a module that it imports"
        )
    notes, used, tree = [], prints[0].files | prints[1].files, versions[0].tree or Path()
    ignored = [path.as_posix() for path in versions[1].borrowed if tree / path in used]
    ignored = [name for name in ignored if name.endswith(".py")]
    if names := join_words(sorted(ignored)):
        notes.append(f"Git ignores {names}, so both sides got the working tree's copy.")
    replaced = used & (versions[0].replaced | versions[1].replaced)
    if names := some_of(sorted(path.as_posix() for path in replaced), _MOST_NAMED):
        notes.append(f"Both sides got the working tree's {names}, as part of the suite.")
    elif used.isdisjoint(changed) and not versions[0].is_built:
        notes.append("The files that the benchmark was seen to use are alike in both revisions.")
    return list(filter(None, [*notes, lacking(versions, changed)]))


def _outermost(files: dict[str, str]) -> dict[str, str]:
    """Packages by their folders, without their modules. Private ones come last."""
    return {
        name: str(Path(file).parent) if Path(file).name == "__init__.py" else file
        for name, file in sorted(files.items(), key=lambda item: (item[0][0] == "_", item[0]))
        if not any(name[:end] in files for end, letter in enumerate(name) if letter == ".")
    }
