"""Damaged files are noticed and made again, and readers see only whole ones."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import sweep
from sweep.store.folder import Store
from tests.studies import assert_same_tables, run, small


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def alter(path):
    data = bytearray(path.read_bytes())
    data[5 if path.suffix == ".json" else len(data) // 2] ^= 1  # in JSON, a letter of the first key
    path.write_bytes(data)


CALIBRATED = small(
    keep="paths",
    bank={"size": [60, 70]},
    test={"selector": "fi-bound", "exposure": "sympson-hetter", "exposure_cap": 0.9, "max_items": 3},
)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    return run(CALIBRATED, tmp_path_factory.mktemp("calibrated")).folder


@pytest.mark.parametrize("damage", [truncate, alter, os.remove])
@pytest.mark.parametrize(
    ("pattern", "simulees_lost"),
    [
        ("store/tallies/*", 300),
        ("store/rows/*", 300),
        ("store/calibrations/*", 0),
        ("store/inputs/*", 0),
        ("store/runs/1/run.json", 0),
        ("store/runs/1/conditions.parquet", 0),
        ("store/published.json", 0),
        ("simulees/*/*", 0),
    ],
)
def test_a_damaged_file_is_noticed_and_made_again(calibrated, out, pattern, simulees_lost, damage):
    shutil.copytree(calibrated, out)
    damage(path := min(out.glob(pattern)))
    assert sweep.plan(CALIBRATED, out).simulees_left == simulees_lost
    run(CALIBRATED, out)
    assert_same_tables(out, calibrated)
    if "runs" not in pattern:  # a new run has a new record
        assert path.read_bytes() == (calibrated / path.relative_to(out)).read_bytes()


@pytest.mark.parametrize("content", ["", "[]", "{}"])
def test_reading_a_damaged_record_says_how_to_mend_it(calibrated, out, content):
    shutil.copytree(calibrated, out)
    (out / "store/runs/1/run.json").write_text(content)
    with pytest.raises(sweep.InputError, match="run the study again"):
        sweep.load(out)


def test_a_reader_sees_whole_files_while_the_tables_are_replaced(out):
    studies = [small(simulees={"n": n}) for n in (300, 5000)]
    run(studies[0], out)
    (path,) = out.glob("simulees/*/*")
    seen = set()
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(lambda: [run(study, out) for study in studies * 4])
        while not writing.done():
            try:
                with pq.ParquetFile(path) as file:
                    seen.add(file.read().num_rows)
            except FileNotFoundError:
                assert sys.platform != "linux"
        writing.result()
    assert seen == {600, 10_000}


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_replaced_folder_is_absent_only_where_the_system_cannot_swap(out, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr("sweep.store.folder._exchange", lambda *_: False)
    elif sys.platform == "linux":
        monkeypatch.setattr(os, "rename", lambda *_: pytest.fail("a plain rename leaves a gap"))
    with (store := Store(out)).writing():
        for folder, name in ((out / "table", "old"), (draft := store.staged(), "new")):
            folder.mkdir()
            (folder / name).touch()
        store.replace_folder(out / "table", draft)
    assert [path.name for path in (out / "table").iterdir()] == ["new"]
