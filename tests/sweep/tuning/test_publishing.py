"""tuned.toml, the winners' tables, and what else the folder may hold."""

import io
import shutil

import pandas as pd
import pytest
import tomli_w

import sweep
from sweep.execution.evaluator import Evaluator
from tests.mishaps import snapshot
from tests.studies import ROOT, assert_same_tables, command, run
from tests.sweep.tuning.walks import tune, walk_study

STUDY = r"""
[simulees]
n = 200

[bank]
file = "the bank's.csv"
scaling = 1.7
draw = [1, 2]

[test]
selector = "rules.py:near"
cut = 0
max_items = 12
curtail = 0.99

[factor.rule]
'Wald\ "own"' = { test.delta = 0.4 }
interval = { test.stop = "ci", test.confidence = 0.9 }

[tune]
require = ["error_rate<=0.15"]
vary = { "test.alpha" = [0.02, 0.4] }
"""
QUICK = walk_study(["error_rate<=0.15"], {"max_items": [3, 7]}, stop="fixed", max_items=5)


def test_a_search_ends_alike_however_it_is_run_and_its_study_runs_anywhere(tmp_path, monkeypatch):
    (project := tmp_path / "pröject").mkdir()
    shutil.copy(ROOT / "docs/example-bank.csv", project / "the bank's.csv")
    (project / "rules.py").write_text(
        "near = lambda theta, bank, cut, delta: -((bank.b - theta[:, None]) ** 2)"
    )
    (project / "study.toml").write_text(STUDY)
    pooled = command("tune", "study.toml", "--workers", 2, "--csv", cwd=project)
    assert pooled.returncode == 0, pooled.stderr

    monkeypatch.chdir(tmp_path)
    ask, calls = Evaluator.ask, []

    def counting(evaluator, work, on_done):
        calls.append(len(work))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return ask(evaluator, work, on_done)

    monkeypatch.setattr(Evaluator, "ask", counting)
    with pytest.raises(KeyboardInterrupt):
        tune("pröject/study.toml", "resumed")
    resumed = tune("pröject/study.toml", "resumed")
    assert calls[0] > 0
    assert calls[3:6] == [0, 0, calls[2]]
    calls[:] = [0, 0, 0]
    assert str(tune("pröject/study.toml", "resumed")) == str(resumed)
    assert not any(calls)
    monkeypatch.undo()

    file = project / "results/study/tuned.toml"
    assert file.read_bytes() == (tmp_path / resumed.file).read_bytes()
    table = pd.read_csv(io.StringIO(pooled.stdout))
    assert table["rule"].tolist() == ['Wald\\ "own"', "interval"]
    assert table["alpha"].isna().tolist() == [False, True]

    again = run(shutil.copy(file, tmp_path / "copy.toml"), tmp_path / "again")
    for folder in (file.parent, file.parent / "tuned"):
        assert_same_tables(again.folder, folder)
    assert again.summary["beta"].equals(again.summary["alpha"])
    assert again.summary["alpha"].max() == table["alpha"][0]
    by_rule = again.summary.groupby("stop", sort=False)
    assert by_rule["n"].sum().tolist() == table["n"].tolist() == [8000, 8000]
    assert by_rule["mean_length"].mean().tolist() == pytest.approx(table["mean_length"].tolist())
    errors = by_rule["mean_length_mcse"].agg(lambda two: (two**2).sum() ** 0.5 / 2)
    assert errors.tolist() == pytest.approx(table["mean_length_se"].tolist())
    assert len(sweep.choose(file.parent).table) == 2


def test_the_users_own_run_keeps_the_folder_whichever_comes_first(out):
    winners = tune(QUICK, out)
    assert sweep.load(out).summary["n"].tolist() == [8000]
    assert run(QUICK, out).summary["n"].tolist() == [1000]
    tables, status = snapshot(out / "summary"), str(sweep.status(out))
    assert tune(QUICK, out).table.equals(winners.table)
    assert (snapshot(out / "summary"), str(sweep.status(out))) == (tables, status)
    assert sweep.prune(out, yes=True).simulees == winners.simulees
    assert sweep.plan(QUICK, out).simulees_left == 0
    assert sweep.load(winners.folder).summary["mean_length"].equals(winners.table["mean_length"])
    with pytest.raises(sweep.InputError, match="shares no condition"):
        tune(QUICK | {"name": "other", "seed": 1}, out)


def test_only_our_own_files_are_replaced(out):
    file = tune(QUICK, out).file
    ours = file.read_bytes()
    file.write_bytes(edited := ours + b"# mine\n")
    with pytest.raises(sweep.InputError, match=r"tuned\.toml is in the way"):
        tune(QUICK, out)
    assert file.read_bytes() == edited
    file.write_bytes(ours)
    hopeless = tune(QUICK, out, set={"tune.require": "error_rate<=0.01"})
    assert (hopeless.file, file.exists()) == (None, False)
    assert "still those of an earlier search" in str(hopeless)
    shutil.rmtree(out / "tuned")
    run(QUICK, out / "tuned")
    with pytest.raises(sweep.InputError, match="tuned is in the way"):
        tune(QUICK, out)


def test_a_trial_that_fails_stops_the_search(out, monkeypatch):
    monkeypatch.setattr("sweep.execution.worker.run_attempts", lambda *_, **__: 1 / 0)
    with pytest.raises(RuntimeError, match=r"a trial failed.*ZeroDivisionError"):
        tune(QUICK, out)
    assert not (out / "tuned.toml").exists()


def test_running_the_winners_into_the_folder_does_not_lock_the_study_out(out, tmp_path):
    (study := tmp_path / "walk.toml").write_text(tomli_w.dumps(QUICK), "utf-8")
    run(tune(study, out).file, out)
    assert tune(study, out).table["confirmed"].all()
    assert run(study, out).summary["n"].tolist() == [1000]


def test_a_file_that_is_edited_during_a_search_without_a_winner_is_kept(out, monkeypatch):
    file, ask = tune(QUICK, out).file, Evaluator.ask

    def editing(*arguments):
        file.write_text("mine", "utf-8")
        return ask(*arguments)

    monkeypatch.setattr(Evaluator, "ask", editing)
    assert tune(QUICK, out, set=["tune.require=error_rate<=0.001"]).file is None
    assert file.read_text("utf-8") == "mine"
