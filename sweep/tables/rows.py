"""Some rows of a table, on their way to its file."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cct.arrays import Bools

Columns = dict[str, Any]  # arrays or lists; a column that is left out is null


class Rows(NamedTuple):
    """Those of one condition after another."""

    conditions: list[str]
    sizes: list[int]  # how many rows each has
    columns: Columns

    @classmethod
    def of(cls, conditions: list[str], columns: Columns) -> "Rows":
        """From columns that are (conditions, rows), or else the same rows for every condition."""
        flat = {name: _flat(values, len(conditions)) for name, values in columns.items()}
        size = len(next(iter(flat.values()))) // len(conditions)
        return cls(conditions, [size] * len(conditions), flat)

    @classmethod
    def listed(cls, conditions: list[str], columns: Columns, is_listed: Bools) -> "Rows":
        """Likewise, with only some of each condition's rows."""
        flat = {name: np.broadcast_to(values, is_listed.shape)[is_listed] for name, values in columns.items()}
        return cls(conditions, is_listed.sum(axis=1).tolist(), flat)


def _flat(values: Any, conditions: int) -> Any:
    if isinstance(values, pa.Array):
        return pa.chunked_array([values] * conditions)
    return values.ravel() if values.ndim == 2 else np.tile(values, conditions)
