"""Holds the simulees' rows in memory, for errors that pair them."""

from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cct.arrays import Floats, Ints
from cct.simulation.condition import sampling_order
from sweep.metrics.by_simulee import BySimulee
from sweep.metrics.summary import METRICS
from sweep.results import Results

# A large study has tens of millions of rows.
SMALL_TYPES = {"length": np.int32, "true_class": np.int8, "decision": np.int8, "forced": np.bool_}


class SimuleeRows:
    """A column is read when a metric first asks for it."""

    def __init__(self, results: Results) -> None:
        self._results, self._column = results, cache(self._read)

    def values(self, condition: str, metric: str, n: int) -> Floats:
        """One for each of the first `n` simulees."""
        population = self._results.conditions[condition].size_rule.population
        rows: Any = BySimulee(lambda name: self._column(name)[condition][:n], population)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(METRICS[metric].formula(rows))

    def _read(self, column: str) -> dict[str, Any]:
        """By condition."""
        sizes = self._results.summary[["condition", "n"]].itertuples(index=False)
        by_condition = {id: np.empty(n, SMALL_TYPES.get(column, np.float64)) for id, n in sizes}
        filled = dict.fromkeys(by_condition, 0)
        for batch in self._results.dataset("simulees").to_batches(columns=["condition", column]):
            runs, values = pc.run_end_encode(batch["condition"]), batch[column].to_numpy(zero_copy_only=False)
            ends = runs.run_ends.to_pylist()
            for id, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
                by_condition[id][filled[id] : filled[id] + end - start] = values[start:end]
                filled[id] += end - start
        return by_condition | {id: by_condition[id][order] for id, order in self._orders.items()}

    @cached_property
    def _orders(self) -> dict[str, Ints]:
        """For the conditions that test a file: the order in which they took the rows that they list."""
        results = self._results
        ids = [id for id in results.summary["condition"] if results.conditions[id].theta is None]
        if not ids or results.record["results_version"] < 3:
            return {}
        rows = results.arrow("simulees", ids, ["condition", "simulee"]).to_pandas()
        return {
            str(id): sampling_order(results.record["seed"], numbers.to_numpy())
            for id, numbers in rows.groupby("condition")["simulee"]
        }
