"""Arrays in awkward layouts, with guard values around them."""

import numpy as np

GUARD = 77


class Guarded:
    """A view into a larger buffer whose other bytes must stay as they are."""

    def __init__(self, shape, dtype, rng=None, offset=0):
        dtype, shape = np.dtype(dtype), tuple(np.atleast_1d(shape)) if shape != () else ()
        order = rng.permutation(len(shape)) if rng else np.arange(len(shape))
        steps = rng.choice([1, 1, 1, 2, -1], len(shape)) if rng else np.ones(len(shape), int)
        outer = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
        size = int(np.prod(outer)) * dtype.itemsize
        self.buffer = np.full(size + 512 + offset, GUARD, np.uint8)
        whole = self.buffer[256 + offset :][:size].view(dtype).reshape(outer)
        sliced = whole[(*(slice(None, None, step) for step in steps), ...)]
        self.array = sliced.transpose(np.argsort(order))

    def result(self):
        """The view's values, after checking that nothing else was written."""
        values = self.array.copy()
        self.array[...] = np.full(values.itemsize, GUARD, np.uint8).view(values.dtype)[0]
        assert (self.buffer == GUARD).all(), "memory around the output was written"
        return values


def scrambled(values, rng):
    """The same values with permuted, stepped and reversed axes."""
    view = Guarded(values.shape, values.dtype, rng).array
    view[...] = values
    return view


def ulp_error(actual, exact):
    """Errors in units of the last place of `actual`'s dtype, against values of more precision."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        error = np.abs(actual.astype(exact.dtype) - exact) / np.spacing(np.abs(rounded))
    same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    return np.where(same, np.minimum(np.nan_to_num(error), 0.5), np.nan_to_num(error, nan=np.inf))
