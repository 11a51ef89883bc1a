"""The entries of a Matrix Market file: checked against a grammar, then converted by NumPy.

SciPy's `mmread` stops at the first character that it does not know, so it reads 1,5 and 1D3 as 1.
"""

import io
import re
import reprlib
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from perfkit._formats.matrices.header import Header
from perfkit._formats.matrices.text import Text

_INDEX = r"\+?+[0-9]{1,18}+"
# Fortran drops the letter from an exponent of three digits: 1.5-100.
_BARE_EXPONENT = r"(?<=[.,0-9])(?=[+-][0-9]{3}\b)"
_EXPONENT = r"(?:[ed][+-]?+[0-9]++)"
_DIGITS = r"(?:[0-9]++[.,]?+[0-9]*+|[.,][0-9]++)"
_FORTRAN = r"[0-9]*+\.[0-9]++[+-][0-9]{3}"
_NUMBER = rf"[+-]?+(?:{_DIGITS}{_EXPONENT}?+|inf(?:inity)?+|nan(?:\(\w*\))?+|{_FORTRAN})"
_PLAIN_NUMBER = rf"[+-]?+{_DIGITS}{_EXPONENT}?+"
_PLAIN_INTEGER = r"[+-]?+[0-9]{1,18}+"
_COMMENT = re.compile(r"%.*")
_WITH_COMMA = re.compile(r"(?<!\S)[^\s,]*+,\S*")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_SPELLING = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-", "\x1a": " "})


class Entries:
    """All the entries: `indices` (from 0, one array per axis) and `values`."""

    def __init__(self, text: Text, header: Header) -> None:
        self._header = header
        self._axes = len(header.shape) if header.sparse else 0
        self._parts = {"pattern": 0, "complex": 2}.get(header.field, 1)
        self._plain = self._grammar(_PLAIN_INTEGER if header.field == "integer" else _PLAIN_NUMBER)
        self._general = self._grammar(_NUMBER)
        self._marks: dict[str, int] = {}
        self._doubtful: tuple[int, str] | None = None
        self._decimal_comma = False
        # Per block: its first entry, its first line, and the lines used if some are blank.
        self._places: list[tuple[int, int, NDArray[Any] | None]] = []
        self._count = 0
        index = np.int32 if max(header.shape) < 2**31 else np.int64
        value = {"integer": np.int64, "complex": np.complex128}.get(header.field, np.float64)
        self.indices: list[NDArray[Any]] = [
            np.empty(header.entries, index) for _ in range(self._axes)
        ]
        self.values: NDArray[Any] = np.empty(header.entries, value)
        for first, block in text.blocks():
            self._add(first, block)
        if self._count < header.entries:
            raise ValueError(
                f"line {header.line} declares {header.entries:,} entries, but the file ends at "
                f"line {text.lines_read} after {self._count:,}"
            )
        if self._doubtful and not self._decimal_comma:
            line, word = self._doubtful
            raise ValueError(
                f"line {line}: the comma in {word!r} may mark decimals or thousands; write "
                f"{word.replace(',', '.')} or {word.replace(',', '')}"
            )

    def line_of(self, entry: int) -> int:
        start, first, used = next(place for place in reversed(self._places) if place[0] <= entry)
        return int(first + (entry - start if used is None else used[entry - start]))

    def refuse(self, entry: int, cause: str) -> NoReturn:
        raise ValueError(f"line {self.line_of(entry)}: {cause}")

    def _grammar(self, number: str) -> re.Pattern[str]:
        entry = r"[ \t]++".join([_INDEX] * self._axes + [number] * self._parts)
        return re.compile(rf"(?:[ \t]*+(?:{entry}[ \t]*+)?\n)*+")

    def _add(self, first: int, block: str) -> None:
        block = _COMMENT.sub("", block).lower().translate(_SPELLING)
        if block.isspace():
            return
        plain = self._plain.fullmatch(block) is not None
        if not plain:
            self._check_grammar(first, block)
            block = re.sub(r"\(\w*\)", "", re.sub(_BARE_EXPONENT, "e", block))
        self._check_marks(first, block)
        block = block.replace(",", ".").replace("d", "e")
        integer = self._header.field == "integer"
        value = (np.int64 if plain else object) if integer else np.float64
        columns = [np.int64] * self._axes + [value] * self._parts
        table = np.loadtxt(io.StringIO(block), [("", kind) for kind in columns], ndmin=1)
        found = [table[name] for name in table.dtype.names or ()]

        start, used = self._count, None
        if len(table) != block.count("\n"):
            used = np.flatnonzero([bool(line.strip()) for line in block.split("\n")])
        self._places.append((start, first, used))
        self._count += len(table)
        if self._count > (declared := self._header.entries):
            self.refuse(
                declared, f"more entries than the {declared:,} declared on line {self._header.line}"
            )
        for axis, target in enumerate(self.indices):
            self._check_range(start, axis, found[axis])
            target[start : self._count] = found[axis] - 1
        parts = found[self._axes :]
        if not parts:
            self.values[start : self._count] = 1
        elif not integer:
            self._store_floats(start, parts, block)
        elif plain:
            self.values[start : self._count] = parts[0]
        else:
            self._store_spelled_integers(start, parts[0])

    def _check_grammar(self, first: int, block: str) -> None:
        good = self._general.match(block)
        end = good.end() if good else 0
        if end == len(block):
            return
        line = block[end : block.index("\n", end)]
        words = line.split()
        names = ["row", "column"][: self._axes]
        names += ["real part", "imaginary part"] if self._parts == 2 else ["value"] * self._parts
        cause = "only spaces and tabs may separate the numbers"
        if len(words) != len(names):
            cause = f"expected {len(names)} fields ({', '.join(names)}), but found {len(words)}"
        else:
            for position, (name, word) in enumerate(zip(names, words, strict=True)):
                index = position < self._axes
                if not re.fullmatch(_INDEX if index else _NUMBER, word):
                    wanted = "a whole number from 1, of at most 18 digits" if index else "a number"
                    cause = f"the {name} {reprlib.repr(word)} is not {wanted}"
                    break
        number = first + block.count("\n", 0, end)
        raise ValueError(f"line {number}: {cause}: {line.strip()[:80]!r}")

    def _check_marks(self, first: int, block: str) -> None:
        """A comma is a decimal mark only in a file without points, where some number proves it."""
        for mark in ".,":
            if mark not in self._marks and mark in block:
                self._marks[mark] = first + block.count("\n", 0, block.index(mark))
        if len(self._marks) == 2:
            raise ValueError(
                f"line {self._marks[',']} has a comma in a number and line {self._marks['.']} has "
                "a point; use one decimal mark, and no thousands separators"
            )
        if "," in block and not self._decimal_comma:
            for match in _WITH_COMMA.finditer(block):
                if not _MAYBE_THOUSANDS.fullmatch(match[0]):
                    self._decimal_comma = True
                    break
                self._doubtful = self._doubtful or (self._marks[","], match[0])

    def _check_range(self, start: int, axis: int, found: NDArray[Any]) -> None:
        size = self._header.shape[axis]
        for at in np.flatnonzero((found < 1) | (found > size))[:1]:
            hint = "; Matrix Market counts from 1" if found[at] == 0 else ""
            name = ("row", "column")[axis]
            self.refuse(start + int(at), f"{name} {found[at]} is outside 1 to {size}{hint}")

    def _store_floats(self, start: int, parts: list[NDArray[Any]], block: str) -> None:
        numbers = np.column_stack(parts)
        if np.isinf(numbers).sum() > block.count("inf"):
            lines = [line for line in block.split("\n") if line.strip()]
            for at, infinite in enumerate(np.isinf(numbers).sum(axis=1)):
                if infinite > lines[at].count("inf"):
                    self.refuse(start + at, "the value is too large for float64")
        self.values[start : self._count] = numbers.view(self.values.dtype)[:, 0]

    def _store_spelled_integers(self, start: int, words: NDArray[Any]) -> None:
        """Whole numbers written as 3.0 or 1e3, and the infinities that GraphBLAS writes."""
        for entry, word in enumerate(words, start):
            try:
                number = Decimal(word)
            except InvalidOperation:
                self.refuse(entry, f"the exponent of {reprlib.repr(word)} is out of range")
            if not number.is_finite():
                self.values = self.values.astype(np.float64, copy=False)
                self.values[entry] = float(number)
            elif not -(2**63) <= number < 2**63:
                self.refuse(entry, f"{reprlib.repr(word)} does not fit a 64-bit integer")
            elif number != number.to_integral_value():
                cause = f"{reprlib.repr(word)} is a fraction, but the banner says integer"
                self.refuse(entry, f"{cause}; change it to real")
            else:
                self.values[entry] = int(number)
