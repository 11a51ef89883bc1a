"""A text file as blocks of whole lines, whatever its compression, encoding and line ends."""

import io
from collections.abc import Iterator

from perfkit._formats.decoding import GZIP_ERRORS, encoding_of, unpacked

BLOCK = 2**20
# Text that holds no entries (comments, blank lines) is bounded, so a tiny gzip cannot run for ever.
SPARE_CHARACTERS = 2**25
CHARACTERS_PER_ENTRY = 256
_BANNER_BYTES = 32


class Text:
    """Reads lines, and counts them for messages."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.lines_read = 0
        self._characters = 0
        self._allowed = SPARE_CHARACTERS
        self._raw = unpacked(file)
        self._stream: io.TextIOWrapper | None = None

    def close(self) -> None:
        (self._stream or self._raw).close()

    def allow(self, entries: int) -> None:
        self._allowed += CHARACTERS_PER_ENTRY * entries

    def line(self) -> str:
        """The next line, or an empty string at the end."""
        return self._read(0)

    def blocks(self) -> Iterator[tuple[int, str]]:
        """The rest of the file, each block with the number of its first line."""
        while True:
            first = self.lines_read + 1
            if not (block := self._read(BLOCK)):
                return
            yield first, block

    def _read(self, size: int) -> str:
        try:
            if self._stream is None:
                # Only the banner is asked, since comments come in any encoding.
                # A stray byte in an entry fails that entry's check.
                encoding = encoding_of(self._raw.peek(_BANNER_BYTES)[:_BANNER_BYTES])
                self._stream = io.TextIOWrapper(self._raw, encoding, errors="replace")
            text = self._stream.read(size)
            last = self._stream.readline(BLOCK)
        except GZIP_ERRORS as error:
            raise ValueError(
                f"the gzip data is cut short or damaged after line {self.lines_read} ({error})"
            ) from None
        if len(last) == BLOCK:
            line = self.lines_read + text.count("\n") + 1
            raise ValueError(f"line {line} is longer than the limit of {BLOCK:,} characters")
        text += last
        if text and not text.endswith("\n"):
            text += "\n"
        self.lines_read += text.count("\n")
        self._characters += len(text)
        if self._characters > self._allowed:
            raise ValueError(
                f"line {self.lines_read}: the text passes the limit of {self._allowed:,} "
                "characters, far more than the declared entries need"
            )
        return text
