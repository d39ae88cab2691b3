"""One explicit schema per table: readers silently drop or truncate columns that differ between files."""

import pyarrow as pa

from sweep.design.describe import SETTING_TYPES
from sweep.metrics.keep import ROW_TABLES
from sweep.metrics.tables import INPUT_COLUMNS, TABLES

_NULLABLE_IN_ROWS = ("examinee", "p_wrong", "llr")
_TYPES = {
    "float": pa.float64(),
    "count": pa.int64(),
    "small": pa.int32(),
    "text": pa.string(),
    "flag": pa.bool_(),
}


def schemas(conditions: pa.Schema, max_steps: int) -> dict[str, pa.Schema]:
    """`conditions` is that of the stored conditions. `max_steps` is 0 where every item is dichotomous."""
    settings = {field.name: field.type for field in conditions if field.name not in INPUT_COLUMNS}
    # A setting that is newer than the stored run is null.
    settings |= {name: type for name, type in SETTING_TYPES.items() if name not in settings}
    parameters = dict.fromkeys(
        ["a", "b", "c", "upper", *(f"b{k + 1}" for k in range(max_steps))], pa.float64()
    )
    columns = {
        name: {one: _TYPES[column.type] for column in table.columns for one in column.names}
        for name, table in TABLES.items()
    }
    columns["summary"] = settings | columns["summary"]
    columns["exposure"] |= {"model": pa.string(), **parameters, "content": pa.string()}
    return {name: _schema(name, {"condition": pa.string()} | table) for name, table in columns.items()}


def _schema(table: str, types: dict[str, pa.DataType]) -> pa.Schema:
    """A column that cannot be null is quicker to write, which counts in the long tables."""
    return pa.schema(
        pa.field(name, type, nullable=table not in ROW_TABLES or name in _NULLABLE_IN_ROWS)
        for name, type in types.items()
    )
