"""The weight of each size in a mean over sizes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def octave_widths(work: ArrayLike) -> NDArray[np.float64]:
    """How many octaves each size stands for, so that crowded sizes do not count for more.

    Sizes with the same work share their width. Work of 0 lies one octave below the next amount,
    and with negative work, which has no octaves, the scale is linear.
    """
    amounts, which, counts = np.unique(
        np.asarray(work, float), return_inverse=True, return_counts=True
    )
    if len(amounts) == 1:
        return np.ones(len(which))
    places = amounts if amounts[0] < 0 else np.log2([amounts[0] or amounts[1] / 2, *amounts[1:]])
    widths = np.diff([places[0], *(places[1:] + places[:-1]) / 2, places[-1]])
    return np.asarray((widths / counts)[which])
