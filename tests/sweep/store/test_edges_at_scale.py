"""Rare turns of the lease, of shards and of workers, each of which would spoil the tables or lose work."""

import errno
import json
import os
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

import sweep
from sweep.execution import planner, sharing, worker
from sweep.execution.evaluator import Evaluator
from sweep.execution.progress import Progress
from sweep.store.chunks import LARGE
from sweep.store.folder import Folder
from sweep.store.lease import LEASE, Lease, holder_of
from sweep.store.storage import Address, draft_name
from sweep.store.store import Store, storage_at
from sweep.tables import publish
from tests.mishaps import stored_simulees
from tests.object_store import needs_minio
from tests.studies import assert_same_tables, crossed, run, small
from tests.sweep.execution.test_scale import Scripted, planned_tasks

THEIRS = json.dumps({"holder": "another", "host": "another"}).encode()


def one_condition(n, **top):
    return small(simulees={"n": n}, test={"selector": "elr", "max_items": 4}, **top)


def while_the_lease_waits(monkeypatch, action):
    clock = SimpleNamespace(monotonic=time.monotonic, time=time.time, sleep=lambda _: action())
    monkeypatch.setattr("sweep.store.lease.time", clock)


def test_of_two_that_write_a_lease_together_the_earlier_is_refused(out, monkeypatch):
    storage = Folder(out)
    while_the_lease_waits(monkeypatch, lambda: storage.write({LEASE: THEIRS}))
    with pytest.raises(sweep.InputError, match="another run is writing"):
        Lease(storage).take(has_lock=False, say=pytest.fail)


def test_a_lease_that_is_released_during_the_wait_is_taken(out, monkeypatch):
    (storage := Folder(out)).write({LEASE: THEIRS})
    while_the_lease_waits(monkeypatch, lambda: holder_of(storage) == "another" and storage.delete(LEASE))
    (lease := Lease(storage)).take(has_lock=True, say=lambda _: None)
    assert holder_of(storage) == lease.holder


def test_a_writer_that_lost_its_lease_leaves_its_successors_drafts(out, monkeypatch):
    with (store := Store(out)).writing():
        Folder(out).write({LEASE: THEIRS, (draft := draft_name()): b"theirs"})
        monkeypatch.setattr(
            "sweep.store.lease.time", SimpleNamespace(monotonic=time.monotonic, time=lambda: 9e9)
        )
    assert store.storage.read(draft) == b"theirs"


@needs_minio
def test_a_swap_whose_answer_was_lost_counts_as_done(address):
    storage = storage_at(Address(address))
    client = storage._client

    def put(*arguments, **options):
        client.put(*arguments, **options)
        raise OSError("HTTP error")

    storage._hasty_client = SimpleNamespace(put=put)
    assert storage.swap("a", None, b"1")


def test_stored_rows_of_another_layout_are_copied_and_not_linked(out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sweep.store.chunks.ROW_LAYOUT", "an earlier one")
        run(one_condition(LARGE), out)
    assert [path.stat().st_nlink for path in out.glob("simulees/*/*")] == [1]


def test_prune_keeps_the_tally_of_a_chunk_whose_rows_are_lost(out):
    run(one_condition(10), out)
    first = set(out.glob("store/rows/*"))
    run(study := one_condition(LARGE), out, set={"test.cut": [0.2, 0.3, 0.4]})  # one small chunk, two large
    (shared,) = (path for path in set(out.glob("store/rows/*")) - first if path.stat().st_nlink == 1)
    run(study := study | {"test": study["test"] | {"cut": [0.2, 0.3]}}, out)
    shared.unlink()
    assert sweep.prune(out, yes=True).conditions == 1
    assert sweep.plan(study | {"keep": "summary"}, out).conditions_left == 0


def test_copied_rows_that_are_redone_as_a_linked_file_stand_once(out):
    run(one_condition(10), out)
    first = set(out.glob("store/rows/*"))
    run(study := one_condition(10 + LARGE), out, chunk_size=LARGE // 2)
    for path in set(out.glob("store/rows/*")) - first:
        path.unlink()
    run(study, out)
    assert pd.read_parquet(out / "simulees")["simulee"].tolist() == list(range(10 + LARGE))


def test_other_software_reduces_a_shard_again(out, monkeypatch):
    run(one_condition(10), out)
    monkeypatch.setattr("sweep.tables.layout.versions", lambda: {"cct-sweep": "a later one"})
    monkeypatch.setattr("sweep.tables.reduce.Reduction.__call__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(one_condition(10), out)


def test_a_level_that_is_renamed_is_renamed_in_the_tables(out):
    for label in ("old", "new"):
        run(one_condition(10, factor={"kind": {label: {"test.alpha": 0.1}, "usual": {}}}), out)
    assert set(pd.read_parquet(out / "summary")["kind"]) == {"new", "usual"}


def test_many_examinees_from_a_file_are_listed_in_its_order_with_their_ids(out, tmp_path):
    names = [f"person {number}" for number in range(LARGE)]
    pd.DataFrame({"id": names, "theta": 0.5}).to_csv(file := tmp_path / "people.csv", index=False)
    run(one_condition(LARGE) | {"simulees": {"file": file}}, out)
    (path,) = out.glob("simulees/*/*")
    assert (path.name, pd.read_parquet(path)["examinee"].tolist()) == ("data.parquet", names)


def test_a_linked_file_that_is_deleted_during_the_reduction_comes_back(out, monkeypatch):
    run(one_condition(LARGE), out)
    (path,), make_way = out.glob("simulees/*/*"), publish._make_way
    monkeypatch.setattr(publish, "_make_way", lambda *arguments: path.unlink() or make_way(*arguments))
    run(one_condition(LARGE), out, set={"test.cut": [0.2, 0.3]})
    assert len(pd.read_parquet(out / "simulees")) == 2 * LARGE


def test_two_requests_for_one_condition_share_its_work(out):
    store, answered = Store(out), []
    with store.writing(), closing(Evaluator(store, Progress(quiet=True), workers=0)) as evaluator:
        for n in (100, 100, 300):
            conditions = crossed(one_condition(n)).conditions
            evaluator.ask(conditions, lambda asked=conditions: answered.append(evaluator.statistics(*asked)))
        evaluator.run()
    assert ([found.n.item() for found in answered], stored_simulees(out)) == ([100, 100, 300], 300)


def test_the_driver_does_an_errand_that_a_worker_could_not(out, tmp_path, monkeypatch):
    Scripted(monkeypatch, change=lambda task: replace(task, destination=None) if task.errand else task)
    monkeypatch.setattr("sweep.execution.evaluator.SECONDS_WORTH_SENDING", 0)
    run(one_condition(10), out, workers=1)
    assert_same_tables(out, run(one_condition(10), tmp_path / "clean").folder)


def test_a_workers_full_disk_is_no_conditions_fault(out, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (task,) = planned_tasks(one_condition(LARGE), out, 1)
    monkeypatch.setattr(worker._Outbox, "put", refuse)
    result = worker.perform(task)
    assert (result.failures, result.error.errno) == ({}, errno.ENOSPC)


def test_a_worker_that_may_only_read_sends_its_files(out, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    (task,) = planned_tasks(one_condition(10), out, 1)
    with (store := Store(out)).writing(), monkeypatch.context() as patch:
        patch.setattr(Folder, "put", refuse)
        result = worker.perform(replace(task, destination=worker.Destination(out, store.holder)))
    assert (result.is_in_reach, result.error, len(result.files)) == (False, None, 2)


def test_a_file_of_rows_is_bounded_however_long_its_task(out):
    tasks = planned_tasks(one_condition(10**8), out, 10**6)
    assert max(job.stop - job.first for task in tasks for job in task.jobs) <= planner.MAX_FILE_ROWS


def test_a_worker_holds_only_its_latest_tasks_shared_inputs(out):
    packer = sharing.Packer(lambda data: data)
    for task in planned_tasks(small(bank={"size": [60, 70]}), out, 1):
        packed = packer.pack(task)
        sharing.unpacked(packed.data, packed.references)
    assert list(map(len, sharing._shared_inputs.values())) == [70]


@needs_minio
def test_a_change_is_not_tried_again_once_the_lease_is_lost(address, monkeypatch):
    store = Store(Address(address))
    with store.writing():
        (storage := store.storage).write({"a": b"1"})
        client, tries = storage._hasty_client, []

        def copy(*names):
            if tries:
                return client.copy(*names)
            tries.append(client.put(LEASE, THEIRS))  # while this writer is cut off
            monkeypatch.setattr(
                "sweep.store.lease.time", SimpleNamespace(monotonic=time.monotonic, time=lambda: 9e9)
            )
            raise OSError("HTTP error")

        storage._hasty_client = SimpleNamespace(copy=copy)
        with pytest.raises(OSError, match="another run has taken over"):
            storage.link("a", "b")
    assert storage.read("b") is None


def test_a_stray_copy_of_stored_rows_leaves_the_table_at_the_next_run(out):
    run(one_condition(LARGE), out)
    (path,) = out.glob("simulees/*/*")
    stray = path.read_bytes()
    run(one_condition(40), out)
    path.write_bytes(stray)
    assert len(sweep.load(out).simulees) == 40
    run(one_condition(40), out)
    assert not path.exists()


@needs_minio
def test_a_file_that_is_damaged_while_the_tables_are_written_is_not_recorded_as_sound(
    address, minio, monkeypatch
):
    run(study := one_condition(10), address)
    (name,) = (f"{address}/{name}" for name in minio.listing(address) if name.startswith("summary/"))
    sound, make_way, wider = minio.read(name), publish._make_way, {"test.cut": [0.2, 0.5]}
    with monkeypatch.context() as patch:
        patch.setattr(
            publish, "_make_way", lambda *given: minio.write(name, bytes(len(sound))) or make_way(*given)
        )
        assert len(run(study, address, set=wider).summary) == 2
    run(study, address, set=wider)
    assert minio.read(name) == sound


def test_of_two_nodes_that_create_a_file_together_one_fails(out, monkeypatch):
    storage, link = Folder(out), os.link

    def after_the_other(source, path):
        path.write_bytes(b"theirs")
        link(source, path)

    monkeypatch.setattr(os, "link", after_the_other)
    assert (storage.swap(LEASE, None, b"ours"), storage.read(LEASE)) == (False, b"theirs")


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_ENDPOINT_URL", "127.0.0.1:9"), ("AWS_ACCESS_KEY_ID", "secret\r")]
)
def test_a_slip_in_the_environment_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(sweep.InputError, match=name) as refusal:
        sweep.status("s3://bucket/x")
    assert "secret" not in str(refusal.value)


def test_prune_says_that_it_waits_for_a_lease(out, monkeypatch, capfd):
    run(one_condition(10), out)
    Folder(out).write({LEASE: THEIRS})
    monkeypatch.setattr("sweep.store.lease.SECONDS", 0.1)
    sweep.prune(out)
    assert "If it is dead" in capfd.readouterr().err


def test_a_writer_whose_storage_is_silent_says_so_and_waits_only_once(out, monkeypatch):
    store, said, tries = Store(out), [], []

    def silent(*_):
        tries.append(time.sleep(0.5))
        raise OSError("no answer")

    monkeypatch.setattr("sweep.store.lease.SECONDS", 0.3)
    with store.writing(said.append), monkeypatch.context() as patch:
        patch.setattr(Folder, "read", silent)
        time.sleep(0.15)
        with pytest.raises(OSError, match="no answer"):
            store.storage.write({"a": b""})
        assert (len(tries), len(said)) == (1, 1)
