"""Publishes the winners: tuned.toml, and their tables in DIR/tuned and, until it has a run, in DIR.

tuned.toml holds the winners as an ordinary study, which repeats their confirmation.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from cct.errors import InputError
from cct.methods.combination import OWN_METHODS
from cct.methods.own import is_own
from cct.settings import HELD_OUT
from cct.settings.declare import PATH_SETTINGS, names_file
from cct.simulation.condition import RESULTS_VERSION
from sweep.design.crossing import CrossedStudy, cross
from sweep.design.describe import describe
from sweep.design.study import Study, parse_study
from sweep.design.study_file import StudyFile
from sweep.execution.driver import retire_report
from sweep.execution.origin import addresses, place_in_job
from sweep.execution.progress import Progress
from sweep.inputs.text import split_sheet
from sweep.metrics.settings import SETTINGS_TABLES, SUBGROUP, Key
from sweep.metrics.tables import Keep
from sweep.store.checks import Checker, in_this_process
from sweep.store.chunks import Batch, ChunkReader, ChunkWriter
from sweep.store.completion import PrecisionCheck
from sweep.store.encoding import StoredFile
from sweep.store.index import Index, gaps
from sweep.store.report_files import NAMES_WINNERS, ReportFiles
from sweep.store.runs import TUNED_FILE, TUNED_FOLDER, WINNER, Run, SearchRecord, now
from sweep.store.storage import Storage, checksum
from sweep.store.store import Store
from sweep.tables.publish import check_room, publish
from sweep.tuning.cells import DRAW, SUBSET, N, Sizes, TunedCell
from sweep.tuning.goal import Goal, Point

SIGNATURE = b"# Written by sweep tune, which replaces this file unless you have edited it. Checksum: "


class Publisher:
    """Writes a search's winners into a results folder, or withdraws those of an earlier search."""

    def __init__(self, study: Study, store: Store, progress: Progress) -> None:
        self._study, self._store, self._storage, self._progress = study, store, store.storage, progress
        self.file, self.own_store = store.folder / TUNED_FILE, Store(store.folder / TUNED_FOLDER)

    @property
    def takes_the_folder(self) -> bool:
        """Whether the winners' tables go in DIR too, as they do while it has no run of another kind."""
        return all(map(self._shows_winners, Run.history(self._store)))

    def check_room(self) -> None:
        """Raises InputError where something of the user's stands in the way."""
        self._storage.check_free([TUNED_FILE], lambda _: _is_unedited(self._storage))
        try:
            self.own_store.check_usable()
            runs = Run.history(self.own_store)
            is_free = all(map(self._shows_winners, runs))
        except InputError:
            is_free = False
        self._storage.check_free([TUNED_FOLDER], lambda _: is_free)

    def _shows_winners(self, run: Run) -> bool:
        own_file = TUNED_FILE if run.store is self._store else f"../{TUNED_FILE}"
        return run.record.is_tuned or own_file in (run.record.addresses or [])

    def withdraw(self) -> None:
        """Marks an earlier search's winners as withdrawn, and deletes its tuned.toml unless it was edited.

        For a search with no winner, so that nobody uses an earlier search's design by mistake.
        """
        if self.own_store.exists():
            with self.own_store.writing(self._progress.say):
                self._mark_withdrawn(self.own_store)
        self._mark_withdrawn(self._store)
        if _is_unedited(self._storage):
            self._storage.delete(TUNED_FILE)
        self._retire_own_report()

    def _mark_withdrawn(self, store: Store) -> None:
        run = next(Run.history(store), None)
        if run is not None and self._shows_winners(run):
            run.update(is_withdrawn=True)
            retire_report(run, len(run.conditions), self._progress)

    def _retire_own_report(self) -> None:
        """The report of the study as it is written names the winners of a search in its folder."""
        if not self.takes_the_folder:
            ReportFiles(self._storage).retire_if_it_says(NAMES_WINNERS)

    def publish(self, content: dict[str, Any], goal: Goal, method: Mapping[str, Any], index: Index) -> None:
        """Writes tuned.toml with this `content`, and the winners' tables from their confirmations.

        `index` is that of the folder's store, which holds the confirmations and is locked. `method` says how
        the winners were judged, so that every later verdict on them can be the same.
        """
        require, searched = [limit.text for limit in goal.limits], [span.key.column for span in goal.ranges]
        aim = SearchRecord(goal.minimize, require, searched, **method)
        earlier = self._storage.read(TUNED_FILE)
        self.check_room()  # again, as the search may have taken long
        # With the study's own name and path, so that the study can take its folder over later.
        named = content | {"name": self._study.name}
        crossed = cross(parse_study(replace(self._study.file, content=named, overrides=(), as_written=None)))
        with self.own_store.writing(self._progress.say):
            self._storage.guard()  # the lease on DIR is also the right to say who won
            self._copy_work(crossed, index)
            self._write_tables(crossed, aim, self.own_store, Index(self.own_store, RESULTS_VERSION))
            self._storage.write({TUNED_FILE: _encoded(self._with_inputs_saved(content), goal)})
        if self.takes_the_folder:
            self._write_tables(crossed, aim, self._store, index)
        if earlier != self._storage.read(TUNED_FILE):
            self._retire_own_report()

    def _copy_work(self, crossed: CrossedStudy, index: Index) -> None:
        store, reader = self.own_store, ChunkReader(self._store)
        copied = Index(store, RESULTS_VERSION)
        store.mark_format()
        for id, n in ((planned.condition.id, planned.n) for planned in crossed.conditions):
            if (fitted := index.calibrations.get(id)) and id not in copied.calibrations:
                with self._store.get("calibrations", fitted) as calibration:
                    store.add(StoredFile("calibrations", fitted, calibration.read()))
            if gaps(copied.cover(id, n, Keep.SUMMARY), n):
                chunks = index.cover(id, n, Keep.SUMMARY)
                assert not gaps(chunks, n), "tuned.toml describes the very conditions that were confirmed"
                with ChunkWriter(store.storage.put, (), RESULTS_VERSION) as writer:
                    writer.add(id, 0, [Batch(n, reader.tally(chunks), {})], is_large=False)

    def _write_tables(self, crossed: CrossedStudy, aim: SearchRecord, store: Store, index: Index) -> None:
        description = describe(crossed)
        check_room(store, description)
        run = Run.start(
            store,
            description,
            "the workers of sweep tune",
            addresses(crossed.study, store),
            tuned_for=aim,
        )
        errands = in_this_process(store)
        complete = publish(
            run, index, PrecisionCheck(store), Checker(store, errands, {}), errands, lambda _: None
        )
        retire_report(run, complete, self._progress)
        run.update(ended=now())

    def _with_inputs_saved(self, value: Any, setting: str = "") -> Any:
        """An input that tuned.toml could not find later gets the path of a copy beside it.

        That is a DataFrame, a file of a Ray job, or any file where the results are on an object store.
        """
        if isinstance(value, Mapping):
            return {
                name: self._with_inputs_saved(entry, name.rpartition(".")[2]) for name, entry in value.items()
            }
        if not isinstance(value, str):
            return value
        if isinstance(frame := self._study.file.objects.get(value), pd.DataFrame):
            # Parquet takes no column of mixed types, and the readers take every cell as text.
            data = frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "object"], "string")).to_parquet()
            return self._saved(f"input-{checksum(data)}.parquet", data)
        if setting not in (*PATH_SETTINGS, *OWN_METHODS):
            return value
        path = Path(value.rpartition(":")[0]) if setting in OWN_METHODS else split_sheet(Path(value))[0]
        if path.is_absolute() and (place_in_job(path) or not isinstance(self._store.folder, Path)):
            data = path.read_bytes()
            return self._saved(f"input-{checksum(data)}/{path.name}", data) + value.removeprefix(
                path.as_posix()
            )
        return value

    def _saved(self, name: str, data: bytes) -> str:
        self.own_store.storage.write({name: data})
        folder = self.own_store.folder  # a bucket's files can be run only once they have been fetched
        return (folder.resolve() / name).as_posix() if isinstance(folder, Path) else f"{TUNED_FOLDER}/{name}"


def tuned_study(
    study: Study, winners: Mapping[TunedCell, Point], sizes: Mapping[TunedCell, Sizes]
) -> dict[str, Any]:
    """The content of tuned.toml: a study that repeats the winners' confirmation.

    What the winners share is in the tables, and the rest in one factor's levels.
    """
    designs = {
        cell.name: {key: _written(key, value, study.file) for key, value in cell.settings(point).items()}
        for cell, point in winners.items()
    }
    first, *others = designs.values()
    shared = {
        key: value for key, value in first.items() if all(design.get(key) == value for design in others)
    }
    shared |= {key: design[key] for design in designs.values() for key in design if not key.setting.is_factor}
    finals = {cell: sizes[cell].final for cell in winners}
    cell = next(iter(winners))
    shared |= {SUBSET: sizes[cell].final_subset} | ({} if finals[cell].n is None else {N: finals[cell].n})
    draws = list(dict.fromkeys(draw for final in finals.values() for draw in final.draws))
    if draws != [DRAW.setting.default]:
        shared[DRAW] = draws if len(draws) > 1 else draws[0]
    content: dict[str, Any] = {"name": f"{study.name[:94]}-tuned", "seed": study.seed, "keep": "summary"}
    for table in SETTINGS_TABLES:
        content[table] = {key.name: value for key, value in shared.items() if key.table == table}
    for key in (key for key in shared if key.subgroup):
        content.setdefault(SUBGROUP, {}).setdefault(key.subgroup, {})[key.name] = shared[key]
    if others:
        levels = {
            name: {str(key): value for key, value in design.items() if key not in shared}
            for name, design in designs.items()
        }
        content["factor"] = {WINNER: levels}
    unused = {cell.name: [draw for draw in draws if draw not in finals[cell].draws] for cell in winners}
    if exclusions := [{WINNER: name, str(DRAW): left_out} for name, left_out in unused.items() if left_out]:
        content["exclude"] = exclusions
    return content | {name: table for name, table in study.file.content.items() if name == "report"}


def _written(key: Key, value: Any, file: StudyFile) -> Any:
    if value is None:
        return "none"
    if not key.setting.is_factor:
        return file.content[key.table][key.name]
    if isinstance(value, int | float) or value in file.objects:
        return value
    if names_file(key.name, value):
        return _absolute(file.source(value))
    if key.name in OWN_METHODS and is_own(value):
        path, _, function = value.rpartition(":")
        return f"{_absolute(file.source(path))}:{function}"
    return list(value) if isinstance(value, tuple) else str(value)


def _absolute(path: Path) -> str:
    # Not the file's own link: the name that the user gave it tells its format.
    return (path.parent.resolve() / path.name).as_posix()


def _encoded(content: Mapping[str, Any], goal: Goal) -> bytes:
    """The bytes of tuned.toml, under a first line with the checksum of the rest."""
    heading = f"# The {goal} that the search found.\n"
    if content["simulees"]["subset"] == HELD_OUT:
        heading += (
            "# This study repeats the confirmation. A higher n adds fresh simulees, whereas without subset\n"
            "# it would test those that the search saw.\n"
        )
    body = f"{heading}\n{tomli_w.dumps(content)}".encode()
    return SIGNATURE + checksum(body).encode() + b"\n" + body


def _is_unedited(storage: Storage) -> bool:
    """Whether the folder has a tuned.toml as we wrote it."""
    text = storage.read(TUNED_FILE) if storage.has_plain(TUNED_FILE) else None
    first, _, body = (text or b"").replace(b"\r\n", b"\n").partition(b"\n")
    return first == SIGNATURE + checksum(body).encode()
