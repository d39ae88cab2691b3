"""A results folder, opened for reading."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from cct.bank import Bank
from cct.errors import InputError, unknown
from cct.settings import FULL_BANK
from sweep.store.folder import Store
from sweep.store.index import Index
from sweep.store.runs import Run
from sweep.store.standing import Standing, standings
from sweep.study import value_text
from sweep.tables import publish
from sweep.tables.schemas import COLUMNS, ROW_TABLES


class Results:
    """The complete conditions of a folder's current study. Opening and reading never write to the folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self._run = Run.current(Store.existing(self.folder))
        self._reduced: set[str] = set()
        self._was_published = self._is_published()

    def __repr__(self) -> str:
        return (
            f"<Results {self.name}: {len(self.summary):,} of {self.planned:,} conditions, in {self.folder}>"
        )

    @property
    def record(self) -> dict[str, Any]:
        """The latest run's study, factors, versions, host and times."""
        return self._run.record

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @property
    def planned(self) -> int:
        """Conditions in the study, finished or not."""
        return int(self._run.conditions.num_rows)

    @property
    def is_complete(self) -> bool:
        return len(self.summary) == self.planned

    @property
    def is_agreement(self) -> bool:
        """Whether any errors are only disagreements with the estimate from the full bank."""
        return bool((self.summary["simulees_truth"] == FULL_BANK).any())

    @cached_property
    def has_recorded_answers(self) -> bool:
        files = self._run.conditions["examinees"].drop_null().unique().to_pylist()
        return any("answers" in self._run.input(name).column_names for name in files)

    @property
    def failures(self) -> dict[str, str]:
        """The cause of each failure in the latest run, by condition."""
        return dict(self.record["failures"])

    @property
    def factors(self) -> dict[str, list[str]]:
        """Each factor's level labels, in the study's order."""
        return {factor["name"]: factor["levels"] for factor in self.record["factors"]}

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row per cell of the design: its `condition`, and each factor's label as an ordered category.

        Cells that differ only in a setting that does not apply share a condition.
        """
        cells: pd.DataFrame = self._run.cells.to_pandas()
        return cells.astype(
            {name: pd.CategoricalDtype(levels, ordered=True) for name, levels in self.factors.items()}
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per complete condition, in the order of the design."""
        summary: pd.DataFrame = self.arrow("summary").to_pandas()
        order = self.cells[["condition"]].drop_duplicates()
        return order.merge(summary, on="condition")

    def table(self, name: str, columns: Sequence[str] | None = None, **where: Any) -> pd.DataFrame:
        """A table with its factors joined on. Only the wanted rows and columns are read.

        Each keyword is a factor, or a column of `summary` or of this table, with a value, a level's name,
        or a list of those: results.table("simulees", selector="elr", cut=[0, 1], forced=True).
        """
        own = self.dataset(name).schema.names
        by_row = {key: _listed(value) for key, value in where.items() if key in own and name != "summary"}
        chosen = self.summary
        for key in (key for key in where if key not in by_row):
            chosen = chosen[chosen["condition"].isin(self._matching(key, _listed(where[key])))]
        joined = [
            column for factor in self.factors for column in (factor, f"{factor}_label") if column in chosen
        ]
        wanted = (
            own
            if columns is None
            else ["condition", *(one for one in columns if one in own or one not in joined)]
        )
        rows: pd.DataFrame = self.arrow(
            name, chosen["condition"], list(dict.fromkeys(wanted)), by_row
        ).to_pandas()
        factors = chosen[["condition", *(column for column in joined if column not in rows)]]
        return factors.merge(rows, on="condition")

    def _matching(self, key: str, values: list[Any]) -> set[str]:
        if key not in self.summary:
            raise unknown("factor or column", key, dict.fromkeys([*self.factors, *self.summary.columns]))
        found: set[str] = set()
        for value in values:
            matches = set(self.summary.loc[self.summary[key] == value, "condition"])
            # By its cells too: a condition counts at each level of a setting that does not apply to it.
            if key in self.factors:
                label = value_text(value)
                if not matches and label not in self.factors[key]:
                    raise unknown(f"level of {key}", value, self.factors[key])
                matches |= set(self.cells.loc[self.cells[key] == label, "condition"])
            found |= matches
        return found

    @property
    def conditional(self) -> pd.DataFrame:
        return self.table("conditional")

    @property
    def confusion(self) -> pd.DataFrame:
        return self.table("confusion")

    @property
    def lengths(self) -> pd.DataFrame:
        return self.table("lengths")

    @property
    def exposure(self) -> pd.DataFrame:
        return self.table("exposure")

    @property
    def exposure_histogram(self) -> pd.DataFrame:
        return self.table("exposure_histogram")

    @property
    def by_cut(self) -> pd.DataFrame:
        return self.table("by_cut")

    @property
    def content(self) -> pd.DataFrame:
        return self.table("content")

    @property
    def simulees(self) -> pd.DataFrame:
        return self.table("simulees")

    @property
    def paths(self) -> pd.DataFrame:
        return self.table("paths")

    def bank(self, condition: str) -> Bank:
        """The bank as that condition used it."""
        ids = self._run.conditions["condition"]
        if (row := ids.index(condition).as_py()) < 0:
            raise InputError(f"{self.folder} has no condition {condition}")
        return self._run.bank(self._run.conditions["bank"][row].as_py())

    def arrow(
        self,
        table: str,
        conditions: Iterable[str] | None = None,
        columns: Sequence[str] | None = None,
        where: Mapping[str, list[Any]] | None = None,
    ) -> pa.Table:
        """A table as it is published. Only the wanted conditions and columns are read."""
        data = self.dataset(table)
        for column in set(columns or ()) - set(data.schema.names):
            raise unknown(f"column of {table}", column, data.schema.names)
        wanted = ds.scalar(True)
        for column, values in [
            *(where or {}).items(),
            *([] if conditions is None else [("condition", conditions)]),
        ]:
            wanted &= ds.field(column).isin(pa.array(list(values), data.schema.field(column).type))
        return data.to_table(columns=columns and list(columns), filter=wanted)

    def dataset(self, table: str) -> ds.Dataset:
        """A table, not yet read."""
        if table not in publish.kept_tables(self._run):
            if table in ROW_TABLES:
                raise InputError(f'{self.folder} has no {table}; run the study again with keep = "{table}"')
            raise unknown("table", table, publish.kept_tables(self._run))
        files = sorted(map(str, (self._table_folder(table) / table).glob("*/*.parquet")))
        return ds.dataset(files, schema=None if files else publish.table_schemas(self._run)[table])

    def _is_published(self) -> bool:
        return publish.read_manifest(self._run).get("conditions") == self.planned

    def _table_folder(self, table: str) -> Path:
        """Where the published tables are stale, the table is reduced from the store into a scratch folder."""
        # Asked each time: a later run may have replaced the tables, and this object stays with its own study.
        if self._was_published and self._is_published():
            return self.folder
        if table not in self._reduced:
            names = [table] if table in ROW_TABLES else [name for name in COLUMNS if name not in ROW_TABLES]
            publish.write_tables(self._run, self._index, self._complete, Path(self._scratch.name), names)
            self._reduced.update(names)
        return Path(self._scratch.name)

    @cached_property
    def _index(self) -> Index:
        return Index(self._run.store, self.record["results_version"])

    @cached_property
    def _complete(self) -> list[Standing]:
        return [standing for standing in standings(self._run, self._index) if standing.is_complete]

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="cct-sweep-")


def _listed(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]
