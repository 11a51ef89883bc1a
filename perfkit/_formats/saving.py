"""`save`: the extension chooses the format."""

import os
from pathlib import Path
from typing import Any

from perfkit._formats import own_csv, own_json, source
from perfkit._formats.limits import Saved, in_range
from perfkit._machine.files import write_atomically
from perfkit._results.profiles.profile import Profile

DATA_SUFFIXES = (".json", ".csv")
SUFFIXES = (*DATA_SUFFIXES, ".html", ".png", ".svg")
PROFILE_SUFFIXES = tuple(each for each in SUFFIXES if each != ".csv")
_SUFFIXES_BY_KIND = {"profile": PROFILE_SUFFIXES, "record": (".json",)}


def save(result: Saved, path: str | os.PathLike[str], **options: Any) -> None:
    """Write `result` as .json, .csv, .html, .png or .svg, replacing any old file in one step.

    Pictures and the report take the keywords of `plot`; pictures also `dpi` and `transparent`.
    """
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    if suffix not in (known := _SUFFIXES_BY_KIND.get(result._kind, SUFFIXES)):
        raise ValueError(f"cannot save {file}: the name must end in one of {', '.join(known)}")
    write = _data if suffix in DATA_SUFFIXES else _drawing
    write_atomically(file, write(result, suffix, options))


def _data(result: Saved, suffix: str, options: dict[str, Any]) -> bytes:
    if options:
        raise TypeError(f"a {suffix} file takes no options, got {', '.join(options)}")
    try:
        in_range(result)
    except ValueError as error:
        raise ValueError(f"the file could not be loaded again: {error}") from None
    write: Any = own_json.write if suffix == ".json" else own_csv.write
    content = encoded(write(result))
    if len(content) > source.MOST_BYTES:
        raise ValueError(
            f"the file would take {len(content) / 2**20:.0f} MiB, and could not be loaded again: "
            f"the limit is {source.MOST_BYTES // 2**20} MiB"
        )
    return content


def _drawing(result: Any, suffix: str, options: dict[str, Any]) -> bytes:
    # Imported here, so that data files need no matplotlib.
    from perfkit._formats.report import picture, profile_file, report

    if isinstance(result, Profile):
        made = profile_file(result, suffix[1:])
        return made if isinstance(made, bytes) else encoded(made)
    if suffix == ".html":
        return encoded(report(result, **options))
    return picture(result, suffix[1:], **options)


def encoded(text: str) -> bytes:
    # A lone surrogate, as in an undecodable file name, becomes the escape that JSON has for it.
    return text.encode("utf-8", "backslashreplace")
