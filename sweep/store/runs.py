"""The record of each run: its study, design and provenance. The latest is the folder's current study."""

import json
import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any

import pyarrow as pa

from cct.bank import Bank
from cct.condition import RESULTS_VERSION
from cct.errors import InputError
from sweep.store.encoding import StoredFile, bank_from, parquet_bytes, read_file
from sweep.store.folder import Store, checksum, is_intact
from sweep.study import KEEP_LEVELS
from sweep.versions import versions

_FIELDS: dict[str, type | UnionType] = {
    **dict.fromkeys(("name", "keep", "host", "executor", "started"), str),
    **dict.fromkeys(("study", "checksums", "versions", "failures"), dict),
    "results_version": int,
    "factors": list,
    "ended": str | None,
}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Description:
    """A design in the form that is stored."""

    study: dict[str, Any]  # name, seed, keep, factors and the file's content
    conditions: pa.Table  # `condition`, `n`, the settings, and the `bank` and `examinees` input files
    cells: pa.Table  # `condition`, and each factor's label
    inputs: list[StoredFile]


class Run:
    def __init__(self, store: Store, folder: Path) -> None:
        self.store = store
        self.folder = folder
        try:
            self.record: dict[str, Any] = json.loads((folder / "run.json").read_bytes())
        except (OSError, ValueError):
            raise _damaged(folder / "run.json") from None
        if not _is_record(self.record):
            raise _damaged(folder / "run.json")

    @classmethod
    def latest(cls, store: Store) -> "Run | None":
        numbers = _numbers(store)
        return cls(store, store.root / "runs" / str(numbers[-1])) if numbers else None

    @classmethod
    def current(cls, store: Store) -> "Run":
        if (run := cls.latest(store)) is None:
            raise InputError(f"{store.folder} holds no study yet; start one with sweep run")
        return run

    @classmethod
    def start(cls, store: Store, description: Description, executor: str) -> "Run":
        for file in description.inputs:
            if not is_intact(path := store.file(file.kind, file.name)):
                store.write(path, file.data)
        draft = store.staged()
        draft.mkdir()
        tables = {"conditions": description.conditions, "cells": description.cells}
        checksums = {}
        for name, table in tables.items():
            (draft / f"{name}.parquet").write_bytes(data := parquet_bytes(table))
            checksums[name] = checksum(data)
        record = description.study | {
            "results_version": RESULTS_VERSION,
            "checksums": checksums,
            "versions": versions(),
            "host": platform.node(),
            "platform": platform.platform(),
            "executor": executor,
            "started": now(),
            "ended": None,
            "failures": {},
        }
        store.write_json(draft / "run.json", record)
        folder = store.root / "runs" / str(max(_numbers(store), default=0) + 1)
        folder.parent.mkdir(exist_ok=True)
        draft.rename(folder)
        return cls(store, folder)

    def update(self, **changes: Any) -> None:
        self.record |= changes
        self.store.write_json(self.folder / "run.json", self.record)

    @cached_property
    def conditions(self) -> pa.Table:
        return self._table("conditions")

    @cached_property
    def cells(self) -> pa.Table:
        return self._table("cells")

    def _table(self, name: str) -> pa.Table:
        path = self.folder / f"{name}.parquet"
        if not path.is_file() or checksum(path.read_bytes()) != self.record["checksums"].get(name):
            raise _damaged(path)
        return read_file(path)

    def input(self, name: str) -> pa.Table:
        if not is_intact(path := self.store.file("inputs", name)):
            raise _damaged(path)
        return read_file(path)

    def bank(self, name: str) -> Bank:
        return bank_from(self.input(name))


def _is_record(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and all(name in record and isinstance(record[name], kind) for name, kind in _FIELDS.items())
        and record["keep"] in KEEP_LEVELS
    )


def _numbers(store: Store) -> list[int]:
    return sorted(int(path.name) for path in store.root.glob("runs/*") if path.name.isdigit())


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or missing; run the study again, which reuses the finished work")
