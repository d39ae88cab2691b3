"""The Parquet files of the store, as bytes."""

import io
import json
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cct.arrays import Fitted
from cct.blueprint.blueprint import ROW, Blueprint, Rows
from cct.distributions import Distribution
from cct.irt.bank import Bank
from cct.irt.panel import Module, Panel, Panels
from cct.settings import SubgroupSettings
from cct.simulation.tally import PARTS
from cct.tabulation.own_rules import NodeTable, RuleTable
from sweep.metrics.tables import LABELS_IN_ROWS, ROW_TABLES
from sweep.store.storage import checksum

ROW_GROUP = 16_384
# How some columns are encoded. For the others, a dictionary costs more time than it saves space.
FEW_VALUES = (*LABELS_IN_ROWS, "response", "length")
SMALL_STEPS = ("simulee", "position", "true_class", "decision", "exposure_cells.list.element")
ENCODINGS = dict.fromkeys(SMALL_STEPS, "DELTA_BINARY_PACKED") | {
    "forced": "PLAIN",
    "theta": "BYTE_STREAM_SPLIT",
}

# What a file of tallies says of each chunk, beside its tally. The columns on rows are null where none are
# kept.
INDEX_SCHEMA = pa.schema(
    {
        "condition": pa.string(),
        "results_version": pa.int32(),
        "first": pa.int64(),
        "stop": pa.int64(),
        "layout": pa.string(),  # of its rows, where it has their files to itself
        **{f"{table}_file": pa.string() for table in ROW_TABLES},
        **{f"{table}_{part}": pa.int64() for table in ROW_TABLES for part in ("bytes", "start", "rows")},
    }
)
TALLY_SCHEMA = pa.schema([*INDEX_SCHEMA, *((name, pa.list_(pa.int64())) for name in PARTS)])


class StoredFile(NamedTuple):
    """A file of the store, ready to be written."""

    kind: str
    name: str  # ends in the checksum
    data: bytes


def writer_options(schema: pa.Schema, codec: str) -> dict[str, Any]:
    """How Arrow is to encode each column, before `codec` packs it."""
    columns = [field.name + (".list.element" if pa.types.is_list(field.type) else "") for field in schema]
    return {
        "compression": codec,
        "use_dictionary": list(FEW_VALUES),
        "column_encoding": {name: ENCODINGS[name] for name in columns if name in ENCODINGS},
        "write_batch_size": ROW_GROUP,
        "max_rows_per_page": 2**20,
    }


def parquet_bytes(table: pa.Table, codec: str = "zstd") -> bytes:
    """A table as a Parquet file, which has the same bytes whenever the table is the same."""
    sink = io.BytesIO()
    options = writer_options(table.schema, codec)
    pq.write_table(table, sink, row_group_size=ROW_GROUP, write_statistics=False, **options)
    return sink.getvalue()


def stored(kind: str, table: pa.Table, prefix: str = "") -> StoredFile:
    """A table as a file of the store, named after its checksum."""
    codec = "lz4" if kind == "tallies" else "zstd"  # LZ4 is the quickest to read back
    data = parquet_bytes(table, codec)
    return StoredFile(kind, prefix + checksum(data), data)


def parquet_file(file: pa.NativeFile, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
    """Reads a file in this thread. Buffering would hand each small read to another."""
    return pq.ParquetFile(file, metadata=footer, pre_buffer=False)


def read_table(file: pa.NativeFile, columns: Sequence[str] | None = None) -> pa.Table:
    """All the rows of a file."""
    return parquet_file(file).read(columns, use_threads=False)


def list_array(arrays: Sequence[NDArray[Any]]) -> pa.Array:
    """A column with a list for each of these arrays."""
    offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.concatenate(arrays))


def bank_table(bank: Bank) -> pa.Table:
    """A bank as a table, with a row for each item."""
    arrays = {field.name: getattr(bank, field.name) for field in fields(bank)}
    steps = list_array(list(arrays.pop("steps")))
    metadata = {"source": arrays.pop("source")}
    return pa.table(
        {name: array.tolist() for name, array in arrays.items()} | {"steps": steps}, metadata=metadata
    )


def bank_from(table: pa.Table) -> Bank:
    """The inverse of `bank_table`."""
    arrays: dict[str, Any] = {name: np.array(table[name].to_pylist()) for name in table.column_names[:-1]}
    arrays["steps"] = table["steps"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return Bank(**arrays, source=table.schema.metadata[b"source"].decode())


def panel_table(panels: Panels) -> pa.Table:
    """Panels as a table, with a row for each module."""
    return pa.Table.from_pylist(
        [
            {
                "panel": panel.name,
                "stage": at,
                "module": module.name,
                "rows": module.rows,
                "next": module.next,
            }
            for panel in panels.each
            for at, stage in enumerate(panel.stages)
            for module in stage
        ]
    )


def panels_from(table: pa.Table) -> Panels:
    """The inverse of `panel_table`. One panel with every route open needs no `panel` or `next`."""

    def module(row: dict[str, Any]) -> Module:
        return Module(row["module"], tuple(row["rows"]), tuple(row["next"]) if row.get("next") else None)

    return Panels(
        tuple(
            Panel(tuple(tuple(map(module, rows)) for _, rows in groupby(modules, itemgetter("stage"))), name)
            for name, modules in groupby(table.to_pylist(), lambda row: row.get("panel", ""))
        )
    )


def blueprint_table(blueprint: Blueprint) -> pa.Table:
    """A blueprint's matrices, as one row with a list for each array. Its names are stored apart."""
    arrays = {"set_of": blueprint.set_of, "ranks": blueprint.ranks, "places": np.array(blueprint.places)}
    for kind, rows in (("audited", blueprint.audited), ("linear", blueprint.linear)):
        arrays |= {f"{kind}_{name}": getattr(rows, name) for name in Rows._fields[1:]}
        arrays |= {f"{kind}_{name}": rows.records[name] for name in ROW.names or ()}
    return pa.table({name: list_array([array]) for name, array in arrays.items()})


def blueprint_from(rules: pa.Table, matrices: pa.Table, set_names: Sequence[str]) -> Blueprint:
    """The inverse of `blueprint_table`, given the table of its rules' names and definitions."""

    def array(name: str) -> NDArray[Any]:
        return np.array(matrices[name][0].values)

    def rows(kind: str) -> Rows:
        records = np.zeros(len(array(f"{kind}_kind")), ROW).view(np.recarray)
        for name in ROW.names or ():
            records[name] = array(f"{kind}_{name}")
        return Rows(records, *(array(f"{kind}_{name}") for name in Rows._fields[1:]))

    return Blueprint(
        names=tuple(rules["rule"].to_pylist()),
        places=tuple(array("places")),
        definitions=tuple(rules["definition"].to_pylist()),
        audited=rows("audited"),
        linear=rows("linear"),
        set_of=array("set_of"),
        set_names=tuple(set_names),
        ranks=array("ranks"),
    )


def subgroups_text(subgroups: Sequence[SubgroupSettings]) -> str | None:
    """A condition's subgroups as JSON; None where it has none."""
    listed = [{"name": subgroup.name, **subgroup.applied()} for subgroup in subgroups]
    return json.dumps(listed, default=str) if listed else None


def subgroups_from(text: str) -> tuple[SubgroupSettings, ...]:
    """The inverse of `subgroups_text`."""

    def subgroup(name: str, theta: str | None = None, **values: Any) -> SubgroupSettings:
        # Thetas that it takes from [simulees] can be a grid, which its own table could not give.
        population = None if theta is None else Distribution.parse(theta)
        return replace(SubgroupSettings.parse(values), name=name, theta=population)

    return tuple(subgroup(**values) for values in json.loads(text))


def scores_table(rule: RuleTable) -> pa.Table:
    """An own selector's table, as one row with a list for each array."""
    arrays = {
        "theta": rule.theta,
        "scores": rule.scores.ravel(),
        "cuts": np.array(getattr(rule, "cuts", ()), float),
    }
    lists = {name: list_array([array]) for name, array in arrays.items()}
    return pa.table({"digest": [rule.digest], "is_constant": [rule.is_constant], **lists})


def scores_from(table: pa.Table) -> RuleTable:
    """The inverse of `scores_table`."""
    theta, scores, cuts = (np.array(table[name][0].values) for name in ("theta", "scores", "cuts"))
    digest, is_constant = table["digest"][0].as_py(), table["is_constant"][0].as_py()
    if len(cuts):
        return NodeTable(digest, theta, scores.reshape(len(cuts), len(theta), -1), cuts=tuple(cuts.tolist()))
    return RuleTable(digest, theta, scores.reshape(len(theta), -1), is_constant)


def fitted_table(fitted: Fitted) -> pa.Table:
    """What was fitted, with a column for each array. The shorter ones end in nulls."""
    rows = max(map(len, fitted.values()))
    columns = {name: pa.array(array) for name, array in fitted.items()}
    return pa.table(
        {
            name: pa.concat_arrays([array, pa.nulls(rows - len(array), array.type)])
            for name, array in columns.items()
        }
    )


def fitted_from(table: pa.Table) -> Fitted:
    """The inverse of `fitted_table`."""
    return {name: table[name].drop_null().to_numpy() for name in table.column_names}
