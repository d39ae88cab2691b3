"""The independent units behind a standard error: draws where a study has several, and otherwise simulees."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cct.arrays import Floats
from cct.distributions import Distribution
from sweep.results import Results

# From a simulee's length, and its decision minus its true class.
PER_SIMULEE: dict[str, Callable[[Any, Any], Any]] = {
    "mean_length": lambda length, miss: length,
    "error_rate": lambda length, miss: miss != 0,
    "false_positive_share": lambda length, miss: miss > 0,
    "false_negative_share": lambda length, miss: miss < 0,
}


def grid_points(theta: object) -> int:
    """1 unless `theta`, a value of the column simulees_theta, is a grid."""
    parsed = Distribution.parse(theta) if isinstance(theta, str) else None
    return len(parsed.points()) if parsed and not parsed.is_random else 1


def influences(values: Floats, points: int = 1) -> Floats:
    """Each unit's part in the error of the mean: their squares add up to its variance. NaN marks no unit.

    On a grid of several points, unit i belongs to point i mod `points`, and varies only about that
    point's mean.
    """
    if points == 1 and len(values) > 1 and not np.isnan(mean := values.mean()):
        return np.asarray((values - mean) / (len(values) * (len(values) - 1)) ** 0.5)
    present = ~np.isnan(values)
    count = int(present.sum())
    if count < 2:
        return np.full(len(values), np.nan)
    if points == 1 or count < 2 * points:
        return np.where(present, (values - values[present].mean()) / (count * (count - 1)) ** 0.5, 0)
    point = np.arange(count) % points
    means = np.bincount(point, values) / np.bincount(point)
    return np.asarray((values - means[point]) / (count * (count - points)) ** 0.5)


class SimuleeRows:
    """Every simulee's length and miss, at five bytes each."""

    def __init__(self, results: Results) -> None:
        self._results = results

    def values(self, condition: str, metric: str) -> Floats:
        return np.asarray(PER_SIMULEE[metric](*self._by_condition[condition]), np.float64)

    @cached_property
    def _by_condition(self) -> dict[str, tuple[Any, Any]]:
        sizes = self._results.summary[["condition", "n"]].itertuples(index=False)
        rows = {id: (np.empty(n, np.int32), np.empty(n, np.int8)) for id, n in sizes}
        columns = ["condition", "simulee", "length", "true_class", "decision"]
        for batch in self._results.dataset("simulees").to_batches(columns=columns):
            runs = pc.run_end_encode(batch["condition"])
            simulee, length, true_class, decision = (batch[name].to_numpy() for name in columns[1:])
            ends = runs.run_ends.to_pylist()
            for id, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
                part = slice(start, end)
                rows[id][0][simulee[part]] = length[part]
                rows[id][1][simulee[part]] = decision[part] - true_class[part]
        return rows
