"""sweep plan, status and prune."""

import subprocess
import time

import pytest

import sweep
from tests.studies import SMALL_TOML, SWEEP, assert_same_tables, command, run, small

WIDE = small(
    keep="paths", test={"cut": [0.2, 1], "exposure": ["none", "sympson-hetter"]}, bank={"size": [60, 70]}
)


def stored(folder):
    return {path: path.stat().st_size for path in folder.glob("store/*/*.parquet")}


def test_plan_counts_what_is_done_and_left_and_writes_nothing(tmp_path):
    assert sweep.plan(small(), tmp_path / "out").conditions_left == 2
    assert not (tmp_path / "out").exists()
    run(small(), tmp_path / "out")
    plan = sweep.plan(small(simulees={"n": 400}, test={"cut": [0.2, 1]}), tmp_path / "out")
    assert (plan.conditions, plan.simulees, plan.simulees_left) == (4, 1600, 1000)
    assert "cut (2): 0.2, 1" in str(plan)


def test_a_design_past_the_limit_is_refused_without_being_built():
    levels = range(1, 1001)
    with pytest.raises(sweep.InputError, match="1,000,000,000 cells; the limit is 1,000,000"):
        sweep.plan(
            small(bank={"draw": levels, "size": levels}, test={"selector": "elr", "max_items": levels})
        )


def test_results_are_kept_out_of_rays_temporary_folder(tmp_path, monkeypatch):
    job = tmp_path / "ray/session_2030-01-02_03-04-05_678901_23/runtime_resources/working_dir_files/package"
    job.mkdir(parents=True)
    monkeypatch.chdir(job)
    with pytest.raises(sweep.InputError, match="absolute path"):
        run(small(), None)
    assert not any(job.iterdir())


def test_status_follows_a_run(tmp_path):
    (tmp_path / "study.toml").write_text(SMALL_TOML.replace("n = 300", "n = 500_000_000"))
    out = tmp_path / "out"
    with subprocess.Popen([*SWEEP, "run", tmp_path / "study.toml", "--out", out, "--workers", "1"]) as driver:
        while not list(out.glob("store/tallies/*")):
            assert driver.poll() is None
            time.sleep(0.05)
        during = sweep.status(out)
        driver.terminate()
    assert during.state == "running"
    assert 0 < during.simulees_done < during.simulees == 10**9
    assert sweep.status(out).state == "unfinished"
    run(small(), out)
    assert "small: complete\n2 of 2 conditions" in str(sweep.status(out))


@pytest.mark.parametrize("keep", ["summary", "simulees", "paths"])
def test_prune_frees_all_that_is_unused_and_nothing_else(keep, tmp_path):
    narrow = small(keep=keep, simulees={"n": 250}, test={"exposure": ["none", "sympson-hetter"]})
    folder, clean = tmp_path / "pruned", run(narrow, tmp_path / "clean").folder
    run(WIDE, folder, chunk_size=100)
    run(narrow, folder)
    before = stored(folder)
    unused = sweep.prune(folder)
    assert (unused.conditions, unused.simulees, unused.freed) == (12, 12 * 300 + 4 * 100, False)
    assert stored(folder) == before

    assert sweep.prune(folder, yes=True).freed
    assert sum(stored(folder).values()) < sum(before.values()) / 2
    assert not sweep.prune(folder).files
    assert sweep.plan(narrow, folder).conditions_left == 0
    assert sweep.plan(WIDE, folder).conditions_left == 16
    (folder / "store/published.json").unlink()
    run(narrow, folder)
    assert_same_tables(folder, clean)


def test_the_prune_command_asks_first(tmp_path):
    run(small(), tmp_path)
    run(small(test={"selector": "elr"}), tmp_path)
    before = stored(tmp_path)
    assert "1 condition that it does not have" in command("prune", tmp_path, input="n\n").stdout
    command("prune", tmp_path, input="")
    assert stored(tmp_path) == before
    assert "Deleted." in command("prune", tmp_path, input="y\n").stdout
    assert sweep.plan(small(), tmp_path).conditions_left == 1
