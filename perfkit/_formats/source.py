"""A file as every reader sees it: unpacked and decoded once, and parsed once if it is JSON."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from perfkit._formats.decoding import GZIP_ERRORS, encoding_of, unpacked
from perfkit._machine.strict_json import parse_json
from perfkit._results import ResultWarning

MOST_BYTES = 128 * 2**20
MOST_CONTAINERS = 8_000_000  # an empty list takes 3 bytes of JSON, and 64 of memory

# A log line such as "[INFO] ..." or "[12:00:01] ..." does not.
_OPENS_AS_JSON = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$))')
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class NotText(ValueError):
    pass


class Asked(NamedTuple):
    """The options of `load`."""

    size: str | None = None
    where: Mapping[str, object] = {}
    time: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """The text of a file, with its line ends as they were."""

    path: Path
    text: str
    warnings: tuple[ResultWarning, ...] = ()
    asked: Asked = Asked()  # noqa: RUF009 - it is immutable

    @property
    def opens_as_json(self) -> bool:
        return bool(_OPENS_AS_JSON.match(self.text))

    @property
    def json(self) -> Any:
        """The parsed content; None unless all of the text is one JSON object or array."""
        return self._parsed[0]

    @property
    def json_fault(self) -> str:
        """Why text that opens as JSON does not parse."""
        return self._parsed[1]

    def has_keys(self, *keys: str) -> bool:
        return isinstance(self.json, dict) and self.json.keys() >= set(keys)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, and without the space around it."""
        return enumerate(map(str.strip, lines_of(self.text)), 1)

    @cached_property
    def _parsed(self) -> tuple[Any, str]:
        if self.opens_as_json and sum(map(self.text.count, "[{")) > MOST_CONTAINERS:
            raise ValueError(f"it passes the limit of {MOST_CONTAINERS:,} JSON lists and objects")
        try:
            return parse_json(self.text) if self.opens_as_json else None, ""
        except json.JSONDecodeError as error:
            at_end = error.pos >= len(self.text.rstrip()) or error.msg.startswith("Unterminated")
            return None, (
                f"its JSON is {'cut short' if at_end else 'damaged'} at line {error.lineno}, "
                f"column {error.colno} ({error.msg})"
            )
        except RecursionError:
            raise ValueError("its JSON is nested too deeply to be a result") from None


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    """With their ends. Unlike `splitlines`, it holds one at a time and ignores form feeds."""
    return map(re.Match.group, _LINE.finditer(text, start))


def read_source(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            stream = unpacked(file)  # one read would reserve the whole limit, even for a small file
            content = b"".join(stream.read(MOST_BYTES // 128 + 1) for _ in range(128))
    except GZIP_ERRORS as error:
        raise ValueError(f"its gzip data is cut short or damaged ({error})") from None
    if len(content) > MOST_BYTES:
        raise ValueError(f"its content is larger than the limit of {MOST_BYTES // 2**20} MiB")
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise NotText(f"it is not text (see byte {error.start})") from None
    if not text or text.isspace():
        raise ValueError("it is empty")
    guess = ResultWarning(
        f"{path.name} is not Unicode, and was read as {encoding}. "
        "If its labels or units look wrong, save it as UTF-8.",
        "encoding",
    )
    is_certain = content.isascii() or encoding.lower().startswith("utf")
    return Source(path, text, () if is_certain else (guess,))
