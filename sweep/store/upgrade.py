"""Brings what an earlier release stored up to today's form, as it is read. No other module knows releases.

Nothing is written back, so a folder opens where it is read-only too.

| release | store format | results version |
|---------|--------------|-----------------|
| 0.1.0   | 1            | 1               |
| 0.2.0   | 1            | 2               |
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from cct.arrays import Ints
from cct.irt.content import PROPORTIONAL
from cct.kernel.structs import COLUMNS
from cct.methods.combination import METHODS, methods_named
from cct.methods.method import FITTED
from cct.methods.selectors import BEST
from cct.settings import TestSettings
from cct.settings.test import ENFORCE
from cct.simulation.condition import RESULTS_VERSION
from cct.simulation.tally import PARTS, Tally
from sweep.metrics.settings import SETTING_TYPES
from sweep.metrics.tables import UNPUBLISHED_COLUMNS

if TYPE_CHECKING:
    from sweep.store.conditions import ConditionRecord

MULTISTAGE = "multistage"
_LISTING_START = b'{\n "results":'


class Simulator(NamedTuple):
    """What the simulator of one results version did, where readers of its results must know."""

    version: int = RESULTS_VERSION

    @property
    def spreads_thetas(self) -> bool:
        """Whether drawn thetas are spread evenly, and tallied by stratum, or else are independent."""
        return self.version >= 2

    @property
    def shuffles_examinees(self) -> bool:
        """Whether a file's examinees are tested in a random order, or else in the file's own."""
        return self.version >= 3

    @property
    def has_controls(self) -> bool:
        """Whether the `expected_` columns are corrected by controls, or are plain means of `p_wrong`."""
        return self.version >= 4

    @property
    def unpublished_tables(self) -> tuple[str, ...]:
        """Those that its tallies can give, though it wrote no file for them."""
        return ("sets",) if self.version == 2 else ()

    def gives_todays_test(self, test: TestSettings) -> bool:
        """Whether today's simulator gives this test just as that one did."""
        if test.selector == MULTISTAGE:
            return self.version >= 5
        if self.version != 2:
            return self.version > 2
        return not test.is_audited and test.applied().keys().isdisjoint({"group_size", "curtail"})

    def has_loose_audit(self, test: TestSettings, definitions: Callable[[], Iterable[str]]) -> bool:
        """Whether tests were held to a blueprint's shares rounded outward. `definitions` gives its rules."""
        if self.version != 2 or not test.is_audited:
            return False
        bounds = (text.rpartition(":")[2] for text in definitions())
        return test.blueprint_counts == PROPORTIONAL or any(
            re.search(r"\d\s*%( to |$)", text) for text in bounds
        )

    def outdated(self, record: "ConditionRecord") -> dict[str, str]:
        """What it did for a condition that has since been mended, by the column that this spoils most."""
        found: dict[str, str] = {}
        if self.version > 2:
            return found
        inputs, read = record.inputs, record.conditions.input
        if (rules := inputs.blueprint_rules) and self.has_loose_audit(
            record.test, lambda: read(rules)["definition"].to_pylist()
        ):
            found["blueprint_met_rate"] = "an earlier release rounded its blueprint's shares outward"
        if self.version == 2 and record.retake_gain:
            found |= dict.fromkeys(
                ("consistency", "consistency_kappa"),
                "an earlier release counted what simulees gained between attempts as inconsistency",
            )
        if (
            inputs.examinees
            and not self.shuffles_examinees
            and record.size_rule.n < len(read(inputs.examinees))
        ):
            found["n"] = "an earlier release tested the first rows of its file, and not a random sample"
        return found


def run_record(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json. Release 0.1.0 did not record overrides or the study's addresses."""
    return {"overrides": None, "addresses": None, "keep_as_written": None} | stored


def conditions(stored: pa.Table) -> pa.Table:
    """A run's table of conditions, with every column of today. A setting that is newer than it is null."""
    table = stored
    for name, type in (SETTING_TYPES | UNPUBLISHED_COLUMNS).items():
        if name not in stored.column_names:
            values = _DERIVED[name](table) if name in _DERIVED else pa.nulls(len(table), type)
            table = table.append_column(name, pa.array(values, type))
    return table


def _needs_fitting(table: pa.Table) -> list[bool]:
    # The exposure control is null where it does not apply.
    methods = map(methods_named, *(table[kind].fill_null("none").to_pylist() for kind in METHODS))
    leaks, modes = (table[name].to_pylist() for name in ("reality_leak_items", "blueprint_mode"))
    return [
        bool(used.needs & FITTED) or leak is not None or mode == ENFORCE
        for used, leak, mode in zip(methods, leaks, modes, strict=True)
    ]


def _exact_settings(table: pa.Table) -> list[str]:
    """A factor's labels can stand in the columns of these files, so only that there was one is sure."""
    found = []
    for row in table.select(["selector", "blueprint", "blueprint_rules", "blueprint_mode"]).to_pylist():
        is_enforced = row["blueprint_mode"] == ENFORCE  # which no listed form is
        files = {
            "form": (BEST if is_enforced else "form") if row["selector"] == "form" else None,
            "panel": None,
            "blueprint": row["blueprint_rules"] and (row["blueprint"] or "blueprint"),
        }
        found.append(json.dumps(files))
    return found


_DERIVED: dict[str, Callable[[pa.Table], list[Any]]] = {
    "_needs_fitting": _needs_fitting,
    "_exact_settings": _exact_settings,
    "route_by": lambda table: [
        "estimate" if name == MULTISTAGE else None for name in table["selector"].to_pylist()
    ],
}


def tally(stored: dict[str, Ints]) -> Tally:
    """A chunk's tally, from the parts that its file has. A part that is newer than the file is empty."""
    parts = dict.fromkeys(PARTS, np.zeros(0, np.int64)) | stored
    if "length_powers" not in stored:  # results version 1 counted missed areas over all bins together
        missed, bins = parts["areas_missed"], len(parts["sums"]) // COLUMNS
        parts["areas_missed"] = np.pad(missed, (0, (bins - 1) * len(missed)))
    return Tally(**parts)


def rows(stored: pa.Table, condition: "ConditionRecord") -> pa.Table:
    """A condition's simulees or paths. Format 1 has an item's row for its id, and NaN for null."""
    if "item" in stored.column_names and pa.types.is_integer(stored["item"].type):
        ids = condition.conditions.input(condition.inputs.bank)["ids"].take(stored["item"])
        stored = stored.set_column(stored.column_names.index("item"), "item", ids)
        return stored if condition.has_delta else stored.drop_columns("llr")
    has_nan = "p_wrong" in stored.column_names and math.isnan(stored["p_wrong"][0].as_py() or 0)
    return stored.drop_columns("p_wrong") if has_nan else stored


def set_names(stored: list[str] | None, sets: int) -> list[str]:
    """The names of a bank's sets. Release 0.2.0 stored none, so its sets are numbered in their order."""
    return stored or [f"set {number + 1}" for number in range(sets)]


def report_listing(stored: bytes, checksums: Callable[[], dict[str, str | None]]) -> Any:
    """The content of report/files.json. `checksums` gives those of all the files that a report can have.

    Where it cannot show which files a user has edited, `copy_to` names a folder for a copy of them all.
    """
    if _LISTING_START.startswith(stored[: len(_LISTING_START)]) and not stored.endswith(b"}"):
        found = checksums()  # release 0.2.0 could leave it empty or cut off
        pages = dict.fromkeys(name for name in found if "/" not in name)
        unclaimed = {name: value for name, value in found.items() if name not in pages}
        return {"results": None, "checksums": pages, "unclaimed": unclaimed, "copy_to": "report-0.2.0"}
    listing = json.loads(stored)
    if isinstance(listing, list) and {"index.html", "tables/conditions.csv"} <= set(listing):
        return {"results": None, "checksums": dict.fromkeys(listing), "copy_to": "report-0.1.0"}
    return listing
