"""`load`: finds the reader that recognises a file's content."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from perfkit._formats import own_csv, own_json
from perfkit._formats.source import Source, read_source
from perfkit._results.units import join_words


class Reader(NamedTuple):
    """One kind of file. `read` raises ValueError with the cause, and `load` adds the path."""

    name: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Any]


READERS = (
    Reader("perfkit's JSON", own_json.recognises, own_json.read),
    Reader("perfkit's CSV", own_csv.recognises, own_csv.read),
)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved `Result` or `Map`. The content decides how, whatever the file is called.

    Raises:
        ValueError: If the file is damaged, newer than this perfkit, too large or of unknown kind.
    """
    file = Path(path).expanduser()
    try:
        source = read_source(file)
        for reader in READERS:
            if reader.recognises(source):
                return reader.read(source)
        if source.text.lstrip().startswith("<"):
            raise ValueError("it is a report or a picture; save a result as .json to load it again")
        known = join_words([reader.name for reader in READERS])
        raise ValueError(f"it holds no result that perfkit knows; perfkit reads {known}")
    except (ValueError, OverflowError) as error:
        raise ValueError(f"cannot load {file}: {error}") from None
