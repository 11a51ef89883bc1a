"""A file as every reader sees it: decoded once, and parsed once if it is JSON."""

import codecs
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from perfkit._machine.strict_json import parse_json

MOST_BYTES = 128 * 2**20

# A log line such as "[INFO] ..." or "[12:00:01] ..." does not.
_OPENS_AS_JSON = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$))')

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Source:
    """The text of a file, with its line ends as they were."""

    path: Path
    text: str

    @cached_property
    def json(self) -> Any:
        """The parsed content; None unless the text opens as a JSON object or array does."""
        if not _OPENS_AS_JSON.match(self.text):
            return None
        try:
            return parse_json(self.text)
        except json.JSONDecodeError as error:
            at_end = error.pos >= len(self.text.rstrip()) or error.msg.startswith("Unterminated")
            raise ValueError(
                f"its JSON is {'cut short' if at_end else 'damaged'} at line {error.lineno}, "
                f"column {error.colno} ({error.msg})"
            ) from None
        except RecursionError:
            raise ValueError("its JSON is nested too deeply to be a result") from None


def read_source(path: Path) -> Source:
    too_large = ValueError(f"it is larger than the limit of {MOST_BYTES // 2**20} MiB")
    if path.stat().st_size > MOST_BYTES:
        raise too_large
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)  # a pipe has no size to ask for
    if len(content) > MOST_BYTES:
        raise too_large
    text = _decoded(content)
    if not text.strip():
        raise ValueError("it is empty")
    return Source(path, text)


def _decoded(content: bytes) -> str:
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    encoding = encoding or json.detect_encoding(content)  # also sees UTF-16 without a mark
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"it is not {encoding.removesuffix('-sig').upper()} text (see byte {error.start}); "
            "a picture cannot be loaded, and text in another encoding must be saved as UTF-8"
        ) from None
