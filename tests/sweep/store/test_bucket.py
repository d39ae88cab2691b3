"""Results on a real object store."""

import io
import signal
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest

import sweep
from sweep.store.storage import Address
from tests.mishaps import IS_POSIX, SHORT_LEASE, in_each_chunk, running, wait_until
from tests.object_store import KEY, SECRET, free_port, needs_minio
from tests.studies import assert_same_frames, by_condition, command, run, small, tables

pytestmark = needs_minio

# A task for each bank, with conditions that are large enough for files of their own.
STUDY = """
name = "small"
keep = "paths"
simulees.n = 1100
bank = { model = "3pl", size = [60, 70, 80] }
test = { selector = "elr", cut = 0.2, delta = 0.3, max_items = 6 }

[factor.rule]
loose = { test.alpha = 0.1 }
usual = {}
"""
AT_LAST_BANK = "if len(task.bank) == 80 and first_time(): "
PAUSE = "(here / 'hanging').touch(); wait_for('go')"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    (path := tmp_path_factory.mktemp("study") / "small.toml").write_text(STUDY, "utf-8")
    return path


@pytest.fixture(scope="module")
def clean(study):
    return run(study, study.parent / "clean").folder


@pytest.fixture
def assert_clean(minio, address, clean):
    def check():
        assert_same_frames(minio.tables(address), tables(clean))
        assert not [name for name in minio.listing(address) if name.startswith("store/tmp/")]

    return check


@pytest.fixture
def start(study, address, tmp_path):
    def start(name, driver="", **faults):
        return running(
            tmp_path / name, study, "--out", address, "--workers", 1, driver=SHORT_LEASE + driver, **faults
        )

    return start


@pytest.mark.usefixtures("no_figures")
def test_every_command_gives_what_it_gives_on_a_disk(study, address, clean, minio, assert_clean, tmp_path):
    assert sweep.plan(study, address).conditions_left == 6
    results, local = run(study, address), sweep.load(clean)
    assert_clean()
    assert (results.folder, sweep.status(address).state) == (address, "complete")
    assert sweep.plan(study, address).conditions_left == 0
    for table in ("summary", "exposure", "simulees", "paths", "content"):
        pd.testing.assert_frame_equal(results.table(table, bank_size=70), local.table(table, bank_size=70))
    assert str(sweep.compare(address, "bank_size=60")) == str(sweep.compare(clean, "bank_size=60"))
    assert str(sweep.choose(address)) == str(sweep.choose(clean))
    assert b"We simulated 6 conditions" in minio.read(sweep.report(address))
    design = ["bank_size=60", "rule=loose"]
    here, there = (
        sweep.export(clean, tmp_path / "x", design=design),
        sweep.export(address, f"{address}-x", design=design),
    )
    assert {name: minio.read(there.folder / name) for name in there.files} == {
        name: (here.folder / name).read_bytes() for name in here.files
    }
    everything = b"".join(minio.read(f"{address}/{name}") for name in minio.listing(address))
    assert KEY.encode() not in everything
    assert SECRET.encode() not in everything
    assert command("status", address).stdout.startswith("small: complete")


def test_polars_reads_the_tables_from_the_bucket(study, minio, clean):
    polars, address = pytest.importorskip("polars"), "s3://results/for-polars"
    run(study, address)
    for name, table in tables(clean).items():
        found = pd.DataFrame(polars.read_parquet(f"{address}/{name}/").to_dict(as_series=False))
        numbers = [column for column in table.select_dtypes("number") if table[column].notna().all()]
        pd.testing.assert_frame_equal(
            by_condition(found)[numbers], by_condition(table)[numbers], check_dtype=False
        )


def test_an_extension_leaves_the_other_files_alone_and_reads_no_rows(
    study, address, minio, assert_clean, monkeypatch
):
    run(study, address, set={"bank.size": [60, 70]})
    minio.write(mine := f"{address}/simulees/notes.txt", b"mine")
    before = {
        name: state for name, state in minio.listing(address).items() if "=" in name or "/rows/" in name
    }
    with monkeypatch.context() as patch:
        patch.setattr("sweep.store.checks._Check.__call__", lambda *_: pytest.fail("a file was read again"))
        assert len(run(study, address).simulees) == 6 * 1100
    assert before.items() <= minio.listing(address).items()
    assert minio.read(mine) == b"mine"
    minio.files.delete_file(mine.removeprefix("s3://"))
    assert_clean()


def test_damage_in_a_bucket_is_mended_and_unused_work_is_pruned(study, address, minio, assert_clean):
    run(study, address, set={"test.cut": [0.2, 0.3]})
    run(study, address)
    assert sweep.prune(address, yes=True).conditions == 6
    listing = minio.listing(address)
    for start in ("store/rows/", "simulees/", "summary/"):
        name = max((name for name in listing if name.startswith(start)), key=listing.get)
        minio.write(f"{address}/{name}", bytes(listing[name][0]))
    assert len(sweep.load(address).summary) == 6
    run(study, address)
    assert_clean()
    assert all(
        minio.read(f"{address}/{name}").startswith(b"PAR1")
        for name in minio.listing(address)
        if "rows/" in name
    )


def test_a_search_keeps_its_winner_and_its_inputs_in_the_bucket(address, minio, tmp_path):
    (bank := tmp_path / "bank.csv").write_text("a,b\n" + "".join(f"1.5,{at / 10 - 1}\n" for at in range(20)))
    study = small(
        test={"selector": "elr"}, tune={"vary": {"test.max_items": [2, 4]}, "require": ["error_rate<=0.4"]}
    )
    tuning = sweep.tune(study | {"bank": {"file": bank, "scaling": 1}}, address, workers=0, quiet=True)
    assert (tuning.file, tuning.folder) == (f"{address}/tuned.toml", f"{address}/tuned")
    bank.unlink()
    for name in minio.listing(address):
        (copy := tmp_path / "fetched" / name).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(minio.read(f"{address}/{name}"))
    again = run(tmp_path / "fetched/tuned.toml", tmp_path / "again")
    assert again.summary["mean_length"].equals(sweep.load(tuning.folder).summary["mean_length"])


def test_of_writers_that_start_together_one_is_refused(start, address, assert_clean):
    barrier = """
        import sweep.store.lease as lease
        @before(lease.Lease, "_replace")
        def fault(*_):
            (here / "ready").touch()
            wait_for("../first/ready"), wait_for("../second/ready")
    """
    with ExitStack() as both:
        runs = [
            both.enter_context(start(name, barrier, worker=in_each_chunk(AT_LAST_BANK + PAUSE)))
            for name in ("first", "second")
        ]
        wait_until(lambda: any(sweeping.process.poll() is not None for sweeping in runs))
        refused, winner = sorted(runs, key=lambda sweeping: sweeping.process.poll() is None)
        assert (refused.end(), "another run is writing" in refused.output) == (2, True)
        winner.wait_for_hang()
        assert sweep.status(address).state == "running"
        with start("late") as late:
            assert (late.end(), "another run is writing" in late.output) == (2, True)
        (winner.site / "go").touch()
        assert winner.end() == 0
    assert_clean()


@pytest.mark.skipif(not IS_POSIX, reason="needs SIGSTOP")
@pytest.mark.parametrize("moment", ["work", "publishing"])
def test_a_writer_that_lost_its_lease_publishes_nothing(moment, start, study, address, minio, short_lease):
    in_publishing = """
        import sweep.store.bucket
        @before(sweep.store.bucket.Bucket, "link")
        def fault(*_):
            (here / 'hanging').touch(); wait_for('go')
    """
    faults = (
        {"worker": in_each_chunk(AT_LAST_BANK + PAUSE)} if moment == "work" else {"driver": in_publishing}
    )
    with start("first", **faults) as first:
        first.wait_for_hang()
        first.process.send_signal(signal.SIGSTOP)
        assert run(study, address, set={"simulees.n": 40}).is_complete
        published = {
            name: state
            for name, state in minio.listing(address).items()
            if "store/" not in name or "json" in name
        }
        (first.site / "go").touch()
        first.process.send_signal(signal.SIGCONT)
        assert (first.end(), "another run has taken over" in first.output) == (1, True)
    assert published == {
        name: state
        for name, state in minio.listing(address).items()
        if "store/" not in name or "json" in name
    }
    assert len(minio.tables(address)["simulees"]) == 6 * 40


@pytest.mark.parametrize("comes_back_in_time", [True, False])
def test_a_server_that_goes_away_in_mid_run(
    comes_back_in_time, start, study, address, minio, assert_clean, short_lease
):
    impatient = "from sweep.store import bucket; bucket.SECONDS_TO_RETRY = bucket.SECONDS_TO_REACH = 0.3"
    prelude = "" if comes_back_in_time else f"\n        {impatient}"
    with start("site", prelude, worker=prelude + in_each_chunk(AT_LAST_BANK + PAUSE)) as sweeping:
        sweeping.wait_for_hang()
        minio.stop()
        (sweeping.site / "go").touch()
        try:
            if comes_back_in_time:
                with pytest.raises(subprocess.TimeoutExpired):
                    sweeping.process.wait(2)
            else:
                assert sweeping.end() == 1
                assert "no answer came from the server" in sweeping.output
        finally:
            minio.start()
        assert sweeping.end() == (0 if comes_back_in_time else 1)
    assert sweep.plan(study, address).conditions_left == (0 if comes_back_in_time else 2)
    run(study, address)
    assert_clean()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "404 Not Found (NoSuchBucket)"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "403 Forbidden (SignatureDoesNotMatch)"),
        ({"AWS_ACCESS_KEY_ID": "wrong-key", "AWS_SESSION_TOKEN": "wrong-token"}, "403 Forbidden"),
        ({"AWS_ALLOW_HTTP": "false"}, "needs AWS_ALLOW_HTTP=true"),
        ({"AWS_ENDPOINT_URL": "http://user:wrong-password@127.0.0.1:{port}"}, "no answer came"),
    ],
)
def test_a_bucket_that_cannot_be_used_is_refused_before_any_work(change, cause, study, address, monkeypatch):
    for name, value in change.items():
        monkeypatch.setenv(name, value.format(port=free_port()))
    monkeypatch.setattr("sweep.store.bucket.SECONDS_TO_REACH", 0.1)
    address = address if change else "s3://no-such-bucket/x"
    for call in (lambda: sweep.load(address), lambda: sweep.plan(study, address)):
        with pytest.raises(sweep.InputError, match="cannot be used"):
            call()
    done = command("run", study, "--out", address)
    assert (done.returncode, cause in done.stderr, "Running on" in done.stderr) == (2, True, False)
    assert not [secret for secret in (KEY, SECRET, "wrong-") if secret in done.stderr + done.stdout]


def test_a_prefix_with_a_users_files_is_refused(study, address, minio):
    pd.DataFrame({"mine": [1]}).to_parquet(file := io.BytesIO())
    minio.write(Address(address) / "summary/part=p0/data.parquet", file.getvalue())
    with pytest.raises(sweep.InputError, match="is no results folder"):
        run(study, address)
    assert list(minio.listing(address)) == ["summary/part=p0/data.parquet"]


LATE_THREAD = """
import sys, threading, time, sweep
from sweep.store import bucket
from sweep.store.storage import Address

sweep.load(sys.argv[1]).table("simulees")
held = [bucket.Bucket(Address(sys.argv[1])).get("note.txt"){part}]

def let_go():
    time.sleep(0.3)
    print("held", flush=True)
    held.clear()

bucket.SECONDS_TO_LET_GO = 1000
threading.Thread(target=let_go, daemon=True).start()
"""


@pytest.mark.parametrize("part", ["", ".read_buffer(1)"], ids=["file", "part"])
def test_an_exit_waits_until_arrow_has_let_go_and_no_longer(minio, address, part):
    """A thread of ours stands for one of Arrow's, which would crash the exit only now and then."""
    run(small(keep="simulees"), address)
    minio.write(f"{address}/note.txt", b"{}")
    program = [sys.executable, "-c", LATE_THREAD.format(part=part), address]
    done = subprocess.run(program, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout, done.stderr) == (0, "held\n", "")
