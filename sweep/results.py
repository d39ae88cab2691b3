"""A results folder, opened for reading."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from cct.errors import InputError, unknown
from cct.irt.bank import Bank
from cct.settings import FULL_BANK
from sweep.design.study_file import user_location
from sweep.metrics.expected import ErrorsByGroup
from sweep.metrics.settings import value_text
from sweep.metrics.statistics import Whose
from sweep.metrics.tables import ROW_TABLES, Keep, kept_tables
from sweep.store.conditions import ConditionRecord
from sweep.store.runs import Run, RunRecord
from sweep.store.store import Store
from sweep.tables.reader import TableReader
from sweep.text.quantities import counted
from sweep.text.reticulate import frame_of
from sweep.text.tables import Titled, notebook_html

if TYPE_CHECKING:
    import altair

HEADLINE = ("n", "mean_length", "error_rate", "false_pass_rate", "false_fail_rate", "max_exposure")


class Results:
    """The complete conditions of a folder's current study. Opening and reading never write to the folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = user_location(folder)
        self.run = Run.current(Store.existing(self.folder))
        self._reader = TableReader(self.run)

    def __repr__(self) -> str:
        planned = counted(self.planned, "condition")
        return f"<Results {self.name}: {len(self.summary):,} of {planned}, in {self.folder}>"

    def _repr_html_(self) -> str:
        cells = self.cells.drop_duplicates("condition").merge(self.summary[["condition", *HEADLINE]])
        title = (
            f"{self.name}: {len(self.summary):,} of {counted(self.planned, 'condition')}, in {self.folder}"
        )
        shown = Titled(title, cells.drop(columns="condition").dropna(axis=1, how="all"))
        return notebook_html([shown, "These rates are counted. The table summary has every column."])

    @property
    def record(self) -> RunRecord:
        """The latest run's study, factors, versions, host and times."""
        return self.run.record

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def keep(self) -> Keep:
        return self.run.keep

    @property
    def conditions(self) -> dict[str, ConditionRecord]:
        """The record of each condition, by id. Its settings are values there, where `summary` has text."""
        return self.run.conditions.by_id

    @property
    def overrides(self) -> list[str]:
        """The settings that the run took from --set, as KEY=VALUE."""
        return self.run.record.overrides or []

    @property
    def key(self) -> str:
        """A hash that changes whenever the results do."""
        return self.run.results_key(len(self.summary))

    @property
    def is_current(self) -> bool:
        """False once a later run has given the folder another study."""
        return Run.current(self.run.store).results_key(len(self.summary)) == self.key

    @property
    def planned(self) -> int:
        """Conditions in the study, finished or not."""
        return len(self.run.conditions)

    @property
    def is_complete(self) -> bool:
        return len(self.summary) == self.planned

    @property
    def is_agreement(self) -> bool:
        """Whether any errors are only disagreements with the estimate from the full bank."""
        return FULL_BANK in self.run.conditions.table["simulees_truth"].unique().to_pylist()

    @cached_property
    def varies_reality(self) -> bool:
        """Whether a departure from the model is a factor."""
        return any(
            len(factor.levels) > 1 and any(key.is_departure for key in factor.keys)
            for factor in self.record.factors
        )

    @cached_property
    def has_recorded_answers(self) -> bool:
        return any(condition.is_recorded for condition in self.run.conditions)

    @property
    def failures(self) -> dict[str, str]:
        """The cause of each failure in the latest run, by condition."""
        return dict(self.record.failures)

    @property
    def factors(self) -> dict[str, list[str]]:
        """Each factor's level labels, in the study's order."""
        return {factor.name: factor.levels for factor in self.record.factors}

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row per cell of the design: its `condition`, and each factor's label as an ordered category.

        Cells that differ only in a setting that does not apply share a condition.
        """
        cells: pd.DataFrame = self.run.cells.to_pandas()
        return cells.astype(
            {name: pd.CategoricalDtype(levels, ordered=True) for name, levels in self.factors.items()}
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per complete condition, in the order of the design."""
        summary = frame_of(self.arrow("summary"))
        order = self.cells[["condition"]].drop_duplicates()
        return order.merge(summary, on="condition")

    def table(self, name: str, /, columns: Sequence[str] | None = None, **where: Any) -> pd.DataFrame:
        """A table with its factors joined on. Only the wanted rows and columns are read.

        Each keyword is a factor, or a column of `summary` or of this table, with a value, a level's name,
        or a list of those: results.table("simulees", selector="elr", cut=[0, 1], forced=True).
        A factor's name always means the factor. The column that it would hide is then called `item_content`
        in `exposure`, `at_cut` in `by_cut`, `panel_route` in `routes`, `item_set` in `sets`, and
        in `blueprint`, `subgroups`, `attempts` and `simulees` it follows the table's name, as in
        `blueprint_rule`.
        """
        stored = self.dataset(name, []).schema.names
        joined = [
            column
            for factor in self.factors
            for column in (factor, f"{factor}_label")
            if column in self.summary
        ]
        other_names = _other_names(name, stored)
        shown = {other_names.get(column, column) if column in joined else column: column for column in stored}
        stored_name = shown | {other: column for column, other in other_names.items()}
        chosen, by_row = self.summary, {}
        for key, value in where.items():
            values = _listed(value)
            # The setting `content` need not be a factor, and its values are no item's area.
            is_setting = key == "content" and self.summary[key].isin(values).any()
            if key in stored_name and key != "condition" and name != "summary" and not is_setting:
                by_row[stored_name[key]] = values
            else:
                chosen = chosen[chosen["condition"].isin(self._matching(key, values))]
        wanted = (
            list(shown)
            if columns is None
            else [column for column in _listed(columns) if column in stored_name or column not in joined]
        )
        names = {stored_name.get(column, column): column for column in ["condition", *wanted]}
        rows = frame_of(self.arrow(name, chosen["condition"], list(names), by_row))
        rows = rows.rename(columns=names)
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
    def blueprint(self) -> pd.DataFrame:
        return self.table("blueprint")

    @property
    def sets(self) -> pd.DataFrame:
        return self.table("sets")

    @property
    def routes(self) -> pd.DataFrame:
        return self.table("routes")

    @property
    def subgroups(self) -> pd.DataFrame:
        return self.table("subgroups")

    @property
    def attempts(self) -> pd.DataFrame:
        return self.table("attempts")

    @property
    def simulees(self) -> pd.DataFrame:
        return self.table("simulees")

    @property
    def paths(self) -> pd.DataFrame:
        return self.table("paths")

    def figures(
        self,
        design: str | Sequence[str] | Mapping[str, Any] | None = None,
        *,
        require: Sequence[str] = (),
        robust: bool = False,
        x: str | None = None,
        color: str | None = None,
        panel: str | None = None,
    ) -> "dict[str, altair.FacetChart]":
        """The report's figures by name, as Altair charts to restyle. The options are `sweep.report`'s."""
        from sweep.figures import figures_of

        return figures_of(self, design, require, robust, (x, color, panel))

    @property
    def is_store_whole(self) -> bool:
        """Whether all the stored work behind the tables is still there."""
        return self._reader.is_store_whole()

    def errors_by_group(self) -> dict[Whose, ErrorsByGroup]:
        """What pairs the errors of the `expected_` columns, for each condition whose stored work gives it."""
        return self._reader.errors_by_group()

    def bank(self, condition: str) -> Bank:
        """The bank as that condition used it."""
        if condition not in self.conditions:
            raise InputError(f"{self.folder} has no condition {condition}")
        return self.conditions[condition].bank

    def arrow(
        self,
        table: str,
        conditions: Iterable[str] | None = None,
        columns: Sequence[str] | None = None,
        where: Mapping[str, list[Any]] | None = None,
    ) -> pa.Table:
        """A table as it is published. Only the wanted conditions and columns are read."""
        conditions = None if conditions is None else list(conditions)
        data = self.dataset(table, conditions)
        if missing := [column for column in columns or () if column not in data.schema.names]:
            raise unknown(f"column of {table}", missing[0], data.schema.names)
        wanted = ds.scalar(True)
        for column, values in [
            *(where or {}).items(),
            *([] if conditions is None else [("condition", conditions)]),
        ]:
            wanted &= ds.field(column).isin(pa.array(list(values), data.schema.field(column).type))
        return data.to_table(columns=columns and list(columns), filter=wanted)

    def dataset(self, table: str, conditions: Collection[str] | None = None) -> ds.Dataset:
        """A table, not yet read. It can leave out the files that have none of these conditions."""
        if table not in (kept := kept_tables(self.keep)):
            if table in ROW_TABLES:
                raise InputError(f'{self.folder} has no {table}; run the study again with keep = "{table}"')
            raise unknown("table", table, kept)
        return self._reader.dataset(table, conditions)


def _other_names(table: str, columns: list[str]) -> dict[str, str]:
    """A second name for each column of a table that a factor can share its name with."""
    if table == "exposure":
        return {column: f"item_{column}" for column in columns if re.fullmatch(r"content|b\d+", column)}
    if table in ("blueprint", "subgroups", "attempts", "simulees"):
        return {column: f"{table}_{column}" for column in columns if column != "condition"}
    return {"by_cut": {"cut": "at_cut"}, "routes": {"route": "panel_route"}, "sets": {"set": "item_set"}}.get(
        table, {}
    )


def _listed(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]
