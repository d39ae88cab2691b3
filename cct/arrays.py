"""Array types, and the memory layout that vector instructions want."""

import mmap
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Texts = NDArray[np.str_]
ACCEPTANCE = "acceptance"  # in what is fitted: each item's chance of being given when it is selected
LEAKED = "leaked"  # likewise: whether each item has leaked
FORM = "form"  # likewise: the items of the form, or of a longest test that meets the blueprint
MODULE_ITEMS = "module_items"  # likewise: those of the panels that are assembled, module after module
MODULE_SIZES = "module_sizes"  # likewise: how many each of those modules has
BAND_ACCEPTANCE = "band_acceptance"  # likewise: ACCEPTANCE for one band of the estimate after another
SET_ACCEPTANCE = "set_acceptance"  # likewise: each set's chance of being eligible, under a blueprint
EXPOSURE_RATE = "exposure_rate"  # likewise: the rate that the calibration expects of each item
SET_EXPOSURE_RATE = "set_exposure_rate"  # likewise: that of each set
RATES_FROM = "rates_from"  # likewise: how many simulees those rates were counted on, under a plan
THRESHOLDS = "thresholds"  # likewise: the posterior error at which a test stops, by length and then class
BOUNDARIES = "boundaries"  # likewise: an own stopping rule's lower ones by length, and then its upper ones
STATISTIC = "statistic"  # likewise: the name of what those are on
Fitted = Mapping[str, NDArray[Any]]  # what was fitted for a condition, as named one-dimensional arrays
Records = np.recarray[Any, Any]

CACHE_LINE = 64


def aligned_zeros(rows: int, width: int, dtype: DTypeLike = np.float64) -> Floats:
    """Returns (rows, width) zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(rows * width + CACHE_LINE, dtype)
    start = -spare.ctypes.data % CACHE_LINE // spare.itemsize
    return spare[start : start + rows * width].reshape(rows, width)


def records(shape: int | tuple[int, int], dtype: np.dtype[Any]) -> Records:
    """Returns a zeroed record array, whose fields can be read as attributes."""
    return np.zeros(shape, dtype).view(np.recarray)


def sparse_zeros(rows: int, width: int, dtype: DTypeLike = np.float64) -> Floats:
    """Returns (rows, width) zeros, of which only the pages that are written take memory."""
    memory = mmap.mmap(-1, rows * width * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype).reshape(rows, width)
