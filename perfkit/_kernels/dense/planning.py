"""Choosing a path and its block sizes for one product.

Whatever shapes the order of a sum (the path, the depth of a block, the splits of k) follows from
the operands alone. The thread count only decides how the result is cut up.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.chunks import rounded_up
from perfkit._kernels.complex_numbers import part_of
from perfkit._kernels.dense import driver as d
from perfkit._kernels.dense import general, thin, tiny
from perfkit._kernels.plans import Step
from perfkit._kernels.walk import Walk, plan
from perfkit._machine.cpu import caches
from perfkit._runtime.jit import Entry
from perfkit._runtime.target import CACHE_LINE, MASKS_LOADS, lanes_of

# What a rule may set. The depth is not among them, since it shapes the order of a sum.
BLOCKS = {"rows": (128,), "columns": (64, 128, 256, 512)}

_L1 = 1 << caches().l1.bit_length() - 1
_MOST_DEPTH = 4096
# Each further block of k reads and writes the result again, but a tile's rows must fit in L1.
_DEPTH = min(_L1 // (8 * (general.TILE_ROWS + 2)), _MOST_DEPTH // 4)
_DOT_DEPTH = _L1 // 4
_TASKS_PER_THREAD = 4  # so that the others can take over from a slow thread
_FEWEST_ROWS, _AMPLE_ROWS = 12, 512  # for a task: at all, and to make packing negligible
_WIDE_BLOCK = 512
_SHARED_LINE = 4096  # bytes of b that a thread packs while it gets a line that another writes too
_FEW_ROWS = 64  # these do not use a packed `b` often enough to pay for it, if it is in L2
# For still fewer, a large `b` is read in as many streams as memory serves well.
_STREAMING_ROWS, _STREAMS = 24, 64
_SMALL_RESULT, _MOST_PARTIALS = 16_384, 1 << 18  # one thread adds the partial results up
_SPLIT_DEPTH = 2048
_MOST_SPLITS = 64
_MOST_SUMS = 16_384  # of scaled columns; they stay in the L2 cache
_TINY_WORK = 1024  # up to here the tiny path is best in any layout
# It also suits a `b` of few columns, or one of few rows and columns whose rows are contiguous.
_NARROW_B, _SMALL_B = 8, 16
_WORTH_A_VECTOR = 6  # terms of a sum
_WORTH_SHARING = 1 << 17
_WORTH_HALVING = 48  # columns of a symmetric result


class Matrix(NamedTuple):
    """The last two axes of an operand, with strides in items."""

    rows: int
    columns: int
    row: int
    column: int

    @property
    def T(self) -> "Matrix":
        return Matrix(self.columns, self.rows, self.column, self.row)


class Blocking(NamedTuple):
    entry: Entry
    rows: int
    columns: int
    depth: int
    scratch_items: int
    strip: int = 0
    reads_c: bool = False


def _is_short(n: int, k: int) -> bool:
    deepest = 24 if n == 1 else 64  # one long sum gains more from vectors along it
    return n <= _NARROW_B and k <= deepest


def _suits_tiny(a: Matrix, b: Matrix, out: Matrix, dtype: np.dtype) -> bool:
    (m, k), n = a[:2], b.columns
    if suits_columns(a, n, dtype) and a.column != 1:
        return False
    if b.column == out.column == 1 and max(n, k) <= _SMALL_B:
        return True
    # The other paths would copy an `a` with gaps, only to use each item a few times.
    has_gaps = 1 not in (a.row, a.column) and n <= _NARROW_B and k <= _DEPTH
    # The tiny path gathers a `b` without rows again for every few rows of `a`.
    gathers_little = b.column == 1 or n <= thin.MOST_COLUMNS or m <= _FEWEST_ROWS
    return gathers_little and (has_gaps or _is_short(n, k))


def product_step(
    a: Matrix,
    b: Matrix,
    out: Matrix,
    batch: Any,
    dtype: np.dtype,
    threads: int,
    limits: Mapping[str, int] = {},
    has_factors: bool = False,
    in_pairs: bool = False,
    c_row: int | None = None,
) -> Step:
    """On out, a and b and, if it `has_factors`, on alpha and beta in float64.

    `batch` is the shape of the other axes, then out's, a's and b's strides along them. `limits`
    may hold the most "rows" and "columns" of a block of the result. A complex product needs
    contiguous rows in `a` and `out`, or contiguous columns where `suits_columns` says so.
    `in_pairs` says that each item of `a` and `b` is a pair of bfloat16; no side is then thin.
    `c_row` is the stride of a c with contiguous rows. Unless the step has it as a sixth operand,
    the step adds to `out`.
    """
    shape, out_steps, a_steps, b_steps = batch
    operands = [0, 1, 2, 3, 4] if has_factors else [0, 1, 2]
    is_real, sides = dtype.kind != "c", (a.rows, b.columns)
    small = _is_short(min(sides), a.columns) and math.prod(sides) * a.columns <= _TINY_WORK
    if not is_real:
        a, b, out = _as_real(a, b, out)
    # Sums are cut at even places, which keeps complex numbers and pairs whole.
    grain = 1 if in_pairs else 2
    pairs = -(-a.columns // grain)
    swaps = is_better_swapped(a, b, out) or _is_narrow(a, b.columns, 2 * pairs)
    if is_real and (b.columns > _NARROW_B if small else swaps):
        a, b, out, a_steps, b_steps = b.T, a.T, out.T, b_steps, a_steps
        operands[1:3] = 2, 1
    (m, k), n, size = a[:2], b.columns, part_of(dtype).itemsize
    small = is_real and not in_pairs and (small or _suits_tiny(a, b, out, dtype))
    walk, count, target = plan(shape, [out_steps, a_steps, b_steps]), math.prod(shape), out
    splits = 1
    if count == 1 and not small:
        splits = _splits_of_k(a._replace(columns=2 * pairs), n, dtype)
    each = grain * -(-pairs // splits)
    if is_dot := count == m == 1 and n == 2 and not is_real:  # which is to be as accurate as a sum
        each = min(k, thin.accurate_depth(part_of(dtype)))
        splits = -(-k // each)
    if splits > 1:
        count, target = splits, Matrix(m, n, n, 1)
        steps = (m * n, each * a.column, each * b.row)
        walk = Walk((splits, 1), tuple((step * size, 0) for step in steps))
    words = [m, n, k, *a[2:], *b[2:], *target[2:], *[0] * (d.BATCH - d.BLOCK_ROWS), *walk.words()]
    words[d.HAS_FACTORS], words[d.TASKS], words[d.SPLITS] = has_factors, count, splits
    words[d.SPLIT_LENGTH] = each
    words[d.FINAL_ROW], words[d.FINAL_COLUMN], words[d.ITEMSIZE] = *out[2:], size
    words[d.ADD_SPLITS] = d.split_adder(part_of(dtype).name, is_dot).address if splits > 1 else 0
    blocking = None if small else _blocking(a, b, dtype, -(-threads // count), limits, in_pairs)
    reads_c = blocking is None or blocking.reads_c
    if c_row is not None and reads_c and splits == target.column == operands[1] == 1:
        words[d.HAS_C], words[d.C_ROW], operands = True, c_row, [*operands, 5]
    if blocking is None:
        has_rows = n == 1 or b.column == out.column == 1
        is_along = n == a.column == b.row == 1 and k >= _WORTH_A_VECTOR and MASKS_LOADS
        return Step(tiny.tiny_product(dtype.name, n, has_rows, is_along), words, operands)
    programs = [_with_blocks(words, blocking)]
    if count == splits and a == b.T and n >= _WORTH_HALVING and is_real:
        parts = 1 if splits >= threads else 2 * -(-threads // splits)
        columns = _even_part(n, blocking.columns, general.tile_columns(dtype), parts)
        programs.append(_with_blocks(words, blocking._replace(rows=m, columns=columns)))
        programs[0][d.IF_SYMMETRIC], programs[1][d.IS_SYMMETRIC] = len(words), True
    partials = splits * m * n * size if splits > 1 else 0
    scratch = threads * programs[0][d.SCRATCH] + partials
    return Step(d.run_product, [word for each in programs for word in each], operands, scratch)


def _with_blocks(given: list[int], blocking: Blocking) -> list[int]:
    words = list(given)
    words[d.PATH] = blocking.entry.address
    words[d.BLOCK_ROWS], words[d.BLOCK_COLUMNS] = blocking.rows, blocking.columns
    words[d.DEPTH], words[d.STRIP] = blocking.depth, blocking.strip or blocking.columns
    words[d.ROW_BLOCKS] = -(-words[d.M] // blocking.rows)
    words[d.BLOCKS] = words[d.ROW_BLOCKS] * -(-words[d.N] // blocking.columns)
    words[d.TASKS] *= words[d.BLOCKS]
    words[d.SCRATCH] = rounded_up(blocking.scratch_items * words[d.ITEMSIZE], 2 * CACHE_LINE)
    return words


def _as_real(a: Matrix, b: Matrix, out: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The parts of `a` and `out` lie along their contiguous axis. The kernels take b's apart."""
    if a.column == 1:
        a, out = (Matrix(x.rows, 2 * x.columns, 2 * x.row, 1) for x in (a, out))
        return a, Matrix(2 * b.rows, 2 * b.columns, b.row, b.column), out
    a, out = (Matrix(2 * x.rows, x.columns, 1, 2 * x.column) for x in (a, out))
    return a, Matrix(b.rows, b.columns, 2 * b.row, 2 * b.column), out


def is_better_swapped(a: Matrix, b: Matrix, out: Matrix) -> bool:
    """Thin paths want the thin side in n. The general one wants contiguous rows of the result."""
    thinnest = min(a.rows, b.columns)
    has_dots = a.column == 1 if b.columns <= a.rows else b.row == 1
    if thinnest <= (thin.MOST_DOTS if has_dots else thin.MOST_COLUMNS):
        return a.rows < b.columns
    return out.row == 1 and out.column != 1


def _is_narrow(a: Matrix, n: int, k: int) -> bool:
    """Whether vectors down the columns of `a` gain more than it costs to scatter the result."""
    return a.row == 1 != a.column and thin.MOST_COLUMNS < n < 16 <= a.rows // 2 and k >= 12 * n


def _suits_dots(a: Matrix, n: int, dtype: np.dtype) -> bool:
    least = max(4, 4 * n - 12) * lanes_of(dtype)  # each dot ends with a sum across its lanes
    fills_tile = 4 * n > 3 * lanes_of(dtype)  # or the general path would waste most of its lanes
    pays = a.columns >= least or not (
        fills_tile or (n > thin.MOST_COLUMNS and _is_short(n, a.columns))
    )
    return n <= thin.MOST_DOTS and a.column == 1 and pays


def suits_columns(a: Matrix, n: int, dtype: np.dtype) -> bool:
    """A complex `a` would otherwise have to be copied."""
    is_copied = dtype.kind == "c" and a.column != 1
    return n <= thin.MOST_COLUMNS * (2 if is_copied else 1) and a.row == 1


def _splits_of_k(a: Matrix, n: int, dtype: np.dtype) -> int:
    """Threads share k where the result is too small to share, or where that keeps `a` whole."""
    m, k = a[:2]
    wanted = min(k // _SPLIT_DEPTH, _MOST_PARTIALS // (m * n)) if m * n <= _SMALL_RESULT else 1
    if _suits_dots(a, n, part_of(dtype)):
        wanted = wanted if m < _AMPLE_ROWS else 1
    elif suits_columns(a, n, dtype) and m * n <= _MOST_SUMS and m * k >= _WORTH_SHARING:
        # Each further split is longer too, since one thread adds the splits up.
        wanted = math.isqrt(k // 128)
    return 1 << (min(_MOST_SPLITS, max(wanted, 1)).bit_length() - 1)


def _blocking(
    a: Matrix, b: Matrix, dtype: np.dtype, parts: int, limits: Mapping[str, int], in_pairs: bool
) -> Blocking:
    (m, k), n, part = a[:2], b.columns, part_of(dtype)
    if _suits_dots(a, n, part):
        height = thin.rows_at_once(m, n)
        rows = rounded_up(
            -(-m // (parts * (_TASKS_PER_THREAD if parts > 1 and m >= 1024 else 1))), height
        )
        scratch = thin.SUMS + n * min(k, _DOT_DEPTH)
        return Blocking(thin.dot_product(dtype.name, height, n), rows, n, _DOT_DEPTH, scratch)
    if suits_columns(a, n, dtype):
        rows = _even_part(m, _MOST_SUMS // n, CACHE_LINE // part.itemsize, parts)
        scratch = n * (rows + lanes_of(part))
        return Blocking(thin.column_product(dtype.name, n), rows, n, k, scratch)
    return _general_blocking(a, b, dtype, parts, limits, in_pairs)


def _general_blocking(
    a: Matrix, b: Matrix, dtype: np.dtype, parts: int, limits: Mapping[str, int], in_pairs: bool
) -> Blocking:
    (m, k), n, size = a[:2], b.columns, part_of(dtype).itemsize
    width = general.tile_columns(part_of(dtype))
    room = caches().l2 // 2 // size
    deep = min(room // rounded_up(max(n, 1), width), _MOST_DEPTH) if m > 4 * n and n <= 64 else 0
    grain, is_real = 1 if in_pairs else 2, dtype.kind != "c"
    small = b.rows * abs(b.row) * size <= (caches().l2 if m <= _FEW_ROWS else 1.25 * caches().l1)
    # In the same bytes for pairs as for float32, whose sums must be cut alike.
    is_large, has_rows = -(-k // grain) * 2 * n * size > caches().l2, b.column == 1 and is_real
    streams = has_rows and is_large and m <= _STREAMING_ROWS
    # A tile that takes a single line from each of those streams would wait for every one.
    packs_b = not ((has_rows and small) or (streams and width * size > CACHE_LINE))
    deep = _STREAMS if streams and n > width else max(_DEPTH, deep)
    depth = _even_part(k, deep // 2 * grain, grain, 1)
    most_columns = max(width, room // depth // width * width)
    # `a` is read again for each block of columns. Where that is dear, the blocks outgrow the L2
    # cache, and packed rows of `a` go past one strip at a time.
    is_far = m * k * size > caches().l2 and n >= 3 * most_columns
    packs_a, strip = a.column != 1 or is_far, 0
    if packs_a and most_columns < _WIDE_BLOCK:
        most_columns, strip = _WIDE_BLOCK, rounded_up(most_columns // 2, width)
    if "columns" in limits:
        most_columns = rounded_up(limits["columns"], width)
    # Cutting the rows makes each thread pack the same panels, and cutting the columns makes each
    # read the same rows. Blocks that are about square cost least.
    fitting = (c for c in range(2, parts + 1) if not parts % c and c * width <= n)
    sideways = max((c for c in fitting if c * c * m <= n * parts), default=1)
    if k * n * size < _SHARED_LINE * m and m >= parts * _FEWEST_ROWS:
        sideways = 1
    across, down = rounded_up(-(-n // most_columns), sideways), 1
    if sideways < parts and across < _TASKS_PER_THREAD * parts:
        each = max(1, min(_TASKS_PER_THREAD, m * across // (parts * _AMPLE_ROWS)))
        down = max(1, min(parts * each // math.gcd(parts * each, across), m // _FEWEST_ROWS))
    columns = _even_part(n, most_columns, width, max(sideways, parts // math.gcd(parts, down)))
    rows = _even_part(m, limits.get("rows", m), 2, down)
    scratch = depth * (general.PACKED_ROWS + columns)
    entry = general.general_product(dtype.name, packs_a, packs_b, in_pairs)
    return Blocking(entry, rows, columns, depth, scratch, strip, True)


def _even_part(total: int, most: int, grain: int, parts: int) -> int:
    """The size of nearly equal pieces of at most about `most`, in a multiple of `parts` pieces."""
    pieces = rounded_up(-(-total // most), parts)
    return rounded_up(-(-total // pieces), grain)
