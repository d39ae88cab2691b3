"""The typed record of each run: its study and its provenance. The latest is the folder's current study."""

import json
import platform
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import pyarrow as pa

import cct
from cct.errors import InputError
from cct.kernel.compile import source_digest
from cct.simulation.condition import RESULTS_VERSION
from cct.streams import digest
from sweep.metrics.settings import Key
from sweep.metrics.tables import Keep
from sweep.store import upgrade
from sweep.store.conditions import Conditions
from sweep.store.encoding import StoredFile, parquet_bytes
from sweep.store.storage import checksum
from sweep.store.store import Store
from sweep.store.upgrade import Simulator

LIBRARIES = ("cct-sweep", "numpy", "scipy", "numba", "llvmlite", "pyarrow")
WINNER = "winner"  # the factor of a study with several winners
TUNED_FILE, TUNED_FOLDER = "tuned.toml", "tuned"
RECORD = "run.json"
STARTING = "starting"  # it stands in a run's folder until the record is there

KeepName = Literal["summary", "simulees", "paths"]


@dataclass(frozen=True)
class FactorRecord:
    """One factor of a stored study."""

    name: str
    settings: list[str]  # that it varies, such as "test.cut"
    levels: list[str]  # their labels
    values: list[dict[str, Any]]  # of each level, by setting

    @property
    def is_draw(self) -> bool:
        """Whether its levels are replicates."""
        return self.settings == ["bank.draw"]

    @property
    def keys(self) -> list[Key]:
        return list(map(Key.of, self.settings))

    @property
    def columns(self) -> list[str]:
        """Those of its settings in `summary`."""
        return [key.column for key in self.keys]

    @property
    def tables(self) -> set[str]:
        """The tables of the study file whose settings it varies."""
        return {setting.partition(".")[0] for setting in self.settings}


@dataclass(frozen=True)
class SearchRecord:
    """What `sweep tune` sought and how it judged its winners, so that later verdicts can be the same."""

    minimize: str
    require: list[str]
    searched: list[str]  # the columns of the settings
    uses_expected: bool = True
    has_fresh_draws: bool = False
    is_unsplit: bool = False
    is_robust: bool = False
    # For a robust search, by the level of WINNER: the name of its cell, and of its scenario.
    scenarios: dict[str, tuple[str, str]] = field(default_factory=dict)
    tails: dict[str, float] = field(
        default_factory=dict
    )  # by condition, where one was held to a wider margin


@dataclass(frozen=True)
class RunRecord:
    """The content of run.json."""

    name: str
    seed: int
    keep: KeepName
    factors: list[FactorRecord]
    study: dict[str, Any]  # the file's content, with the overrides
    overrides: list[str] | None  # each --set, as KEY=VALUE; None where they are not known
    addresses: list[str] | None  # what the study file is known by; likewise
    keep_as_written: KeepName | None  # without the overrides
    results_version: int
    checksums: dict[str, str]  # of the tables beside it
    versions: dict[str, str]
    host: str
    platform: str
    executor: str
    started: str
    ended: str | None
    failures: dict[str, str]  # the cause, by condition
    partition_by: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each input, by its path as written
    is_tuned: bool = False  # whether it shows the winners of a search
    tuned_for: SearchRecord | None = None
    is_withdrawn: bool = False  # whether a later search has found no winner

    @classmethod
    def of(cls, content: Mapping[str, Any]) -> "RunRecord":
        """From its plain form. Raises ValueError where a field is missing or is of another type."""
        return msgspec.convert(content, cls)

    def plain(self) -> dict[str, Any]:
        """As JSON holds it."""
        return dict(json.loads(json.dumps(vars(self), default=_as_json)))

    def factor(self, name: str) -> FactorRecord:
        """The factor of this name."""
        return next(factor for factor in self.factors if factor.name == name)


def _as_json(value: object) -> object:
    return vars(value) if isinstance(value, FactorRecord | SearchRecord) else str(value)


class Requirement(NamedTuple):
    """The work that a study asks for."""

    conditions: Conditions
    keep: Keep


@dataclass(frozen=True)
class Description:
    """A crossed study in the form that is stored."""

    name: str
    seed: int
    keep: Keep
    factors: list[FactorRecord]
    study: dict[str, Any]
    overrides: list[str]
    files: dict[str, str]
    partition_by: list[str]
    conditions: pa.Table  # `condition`, the settings, and UNPUBLISHED_COLUMNS
    cells: pa.Table  # `condition`, and each factor's label
    inputs: list[StoredFile]
    own_scores: dict[str, Callable[[], StoredFile]]  # by key; they are large, so each is made in its turn
    _records: dict[Store, Conditions] = field(default_factory=dict)

    def records(self, store: Store) -> Conditions:
        """Its conditions, as they are once stored. They are made once, since a large study's are large."""
        if store not in self._records:
            self._records[store] = Conditions(self.conditions, store, Simulator(), _labels(self.factors))
        return self._records[store]


class Run:
    """One stored run: its record, and the tables of its conditions and cells."""

    def __init__(self, store: Store, number: int) -> None:
        self.store, self._folder = store, f"store/runs/{number}"
        self._stored = store.storage.read(name := f"{self._folder}/{RECORD}")
        try:
            self.record = RunRecord.of(upgrade.run_record(json.loads(self._stored or b"")))
        except (ValueError, TypeError):
            raise store.damaged(name) from None

    @classmethod
    def current(cls, store: Store) -> "Run":
        """The latest run. Raises InputError if there is none, or if its record is damaged."""
        if not (numbers := _numbers(store)):
            raise InputError(
                f"{store.folder} holds no study's results yet; sweep run makes some, and so does a "
                "sweep tune that finds a winner"
            )
        return cls(store, numbers[-1])

    @classmethod
    def history(cls, store: Store) -> Iterator["Run"]:
        """The runs whose records can be read, latest first."""
        for number in reversed(_numbers(store)):
            with suppress(InputError):
                yield cls(store, number)

    @classmethod
    def start(
        cls,
        store: Store,
        description: Description,
        executor: str,
        addresses: list[str],
        *,
        as_written: Description | None = None,
        tuned_for: SearchRecord | None = None,
    ) -> "Run":
        """Stores a study's inputs and its record. `as_written` is the study without its overrides."""
        store.mark_format()
        _store_inputs(store, description)
        tables = {"conditions": description.conditions, "cells": description.cells}
        if as_written is not None:
            tables["as_written"] = as_written.conditions
        files = {name: parquet_bytes(table) for name, table in tables.items()}
        record = RunRecord(
            name=description.name,
            seed=description.seed,
            keep=_name(description.keep),
            factors=description.factors,
            study=description.study,
            overrides=description.overrides,
            addresses=addresses,
            keep_as_written=None if as_written is None else _name(as_written.keep),
            results_version=RESULTS_VERSION,
            checksums={name: checksum(data) for name, data in files.items()},
            versions=versions(),
            host=platform.node(),
            platform=platform.platform(),
            executor=executor,
            started=now(),
            ended=None,
            failures={},
            partition_by=description.partition_by,
            files=description.files,
            is_tuned=tuned_for is not None,
            tuned_for=tuned_for,
        )
        folder = f"store/runs/{(number := max(_numbers(store), default=0) + 1)}"
        store.storage.write(
            {f"{folder}/{STARTING}": b""} | {f"{folder}/{name}.parquet": data for name, data in files.items()}
        )
        store.swap(f"{folder}/{RECORD}", None, _encoded(record))
        store.storage.delete(f"{folder}/{STARTING}")
        run = cls(store, number)
        run.conditions = description.records(store)
        return run

    def update(self, **changes: Any) -> None:
        """Changes fields of the record, here and in the store."""
        record = replace(self.record, **changes)
        self.store.swap(f"{self._folder}/{RECORD}", self._stored, stored := _encoded(record))
        self.record, self._stored = record, stored

    @property
    def keep(self) -> Keep:
        return Keep.parse(self.record.keep)

    @property
    def simulator(self) -> Simulator:
        """What the simulator that computed its results did."""
        return Simulator(self.record.results_version)

    @property
    def design_key(self) -> str:
        """Equal for two runs whose finished tables are equal."""
        record = self.record
        return digest(record.checksums.get("conditions"), record.keep, record.results_version)

    def results_key(self, complete: int) -> str:
        """A hash that is equal for two runs that give the same report with this many conditions complete."""
        withdrawn = ["is_withdrawn"] if self.record.is_withdrawn else []
        return digest(self.design_key, self.record.checksums.get("cells"), complete, *withdrawn)

    @property
    def requirement(self) -> Requirement:
        return Requirement(self.conditions, self.keep)

    @cached_property
    def as_written(self) -> Requirement | None:
        """What the study needs without its overrides. None if it cannot run so, or the record is silent."""
        if self.record.overrides == []:
            return self.requirement
        if (keep := self.record.keep_as_written) is None:
            return None
        return Requirement(self._conditions("as_written"), Keep.parse(keep))

    @cached_property
    def conditions(self) -> Conditions:
        return self._conditions("conditions")

    def _conditions(self, name: str) -> Conditions:
        return Conditions(self._table(name), self.store, self.simulator, _labels(self.record.factors))

    @cached_property
    def cells(self) -> pa.Table:
        """A row for each cell: its `condition`, and each factor's label."""
        return self._table("cells")

    def _table(self, name: str) -> pa.Table:
        return self.store.checked_table(f"{self._folder}/{name}.parquet", self.record.checksums.get(name, ""))


def now() -> str:
    """The time, as a record holds it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


@cache
def versions() -> dict[str, str]:
    """The versions of everything that can affect a result."""
    packages = Path(cct.__file__).parent, Path(__file__).parents[1]
    code = {f"{path.name} code": source_digest(path) for path in packages}
    return {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}, **code}


def _labels(factors: list[FactorRecord]) -> set[str]:
    return {factor.name for factor in factors if factor.columns != [factor.name]}


def _name(keep: Keep) -> Any:
    return str(keep)


def _encoded(record: RunRecord) -> bytes:
    return f"{json.dumps(record.plain(), indent=1)}\n".encode()


def _store_inputs(store: Store, description: Description) -> None:
    there = store.files("inputs")

    def add(file: StoredFile) -> None:
        if file.name not in there or not store.is_intact(file.kind, file.name):
            store.add(file)

    store.storage.each(add, description.inputs)
    stored = {name.partition("-")[0]: name for name in store.files("scores")}
    for key, make in description.own_scores.items():
        if key not in stored or not store.is_intact("scores", stored[key]):
            store.add(make())


def _numbers(store: Store) -> list[int]:
    """Those of the runs that have started. One that was killed before it had a record never did."""
    files: dict[int, set[str]] = {}
    for entry in store.storage.list("store/runs"):
        if match := re.fullmatch(r"store/runs/([0-9]+)(?:/(.*))?", entry.name):
            files.setdefault(int(match[1]), set()).add(match[2])
    return sorted(number for number, names in files.items() if RECORD in names or STARTING not in names)
