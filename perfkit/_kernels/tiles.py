"""Transposing a tile in registers."""

from collections.abc import Sequence

from perfkit._runtime.vectors import Pointer, Vec, joined, shuffle

SHUFFLE_BYTES = 16  # processors shuffle cheaply only within groups of this size
_SHUFFLED_ROW = 5  # items; longer rows are taken apart a few columns at a time


def load_columns(rows: Sequence[Pointer], width: int) -> list[Vec]:
    """The first `width` columns of the rows. `width` is a power of two that divides their number.

    Rows that are `width` apart share a register, so that no shuffle crosses a group.
    """
    if width == 1:
        (row,) = rows
        return [row.load()]
    vectors = [joined([row.load(width) for row in rows[r::width]]) for r in range(width)]
    lanes, half = len(rows), width // 2
    low = [
        group + k + second
        for group in range(0, lanes, width)
        for k in range(half)
        for second in (0, lanes)
    ]
    high = [lane + half for lane in low]
    for _ in range(width.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(a, b, picks) for a, b in pairs for picks in (low, high)]
    return vectors


def load_column(first: Pointer, shape: tuple[int, int], column: int) -> Vec:
    """Of a small contiguous matrix. LLVM shares the work among the columns that are loaded."""
    rows, length = shape
    if length <= _SHUFFLED_ROW:
        items = first.load(rows * length)
        return shuffle(items, items, range(column, items.lanes, length))
    width = min(4, rows)
    left = min(column & -width, length - width)
    return load_columns([first + (left + length * k) for k in range(rows)], width)[column - left]


def load_spaced(first: Pointer, spacing: int, lanes: int) -> Vec:
    """Items that are `spacing` apart. It reads the gaps between them, but nothing past the last."""
    half = lanes // 2 * spacing
    low, high = first.load(half), (first + (half - spacing + 1)).load(half)
    return shuffle(
        low, high, [*range(0, half, spacing), *range(half + spacing - 1, 2 * half, spacing)]
    )
