"""What keeps the driver's share small, and what happens where workers cannot reach the results."""

import pickle
from collections import deque
from dataclasses import replace

import numpy as np
import pytest

import sweep
from sweep.execution import planner, worker
from sweep.execution.sharing import Packer, unpacked
from sweep.execution.worker import Fitting, perform
from sweep.metrics.tables import Keep
from sweep.store.completion import PrecisionCheck
from sweep.store.index import Index
from sweep.store.store import Store
from tests.mishaps import stored_simulees
from tests.studies import ROOT, SMALL_TOML, assert_same_tables, crossed, run, small


class Scripted:
    """Does one task at a time in this process, but holds back the slow ones while there are others."""

    description, workers, window = "scripted workers", 1, 100

    def __init__(self, monkeypatch, is_slow=lambda task: False, change=lambda task: task):
        self.waiting, self.done, self.is_slow, self.change = deque(), [], is_slow, change
        monkeypatch.setattr("sweep.execution.evaluator.start_executor", lambda *_: self)

    def submit(self, task):
        self.waiting.append(task)

    def collect(self, timeout):
        self.waiting.remove(task := min(self.waiting, key=self.is_slow))
        self.done.append((task, result := perform(self.change(task))))
        yield task, result

    def close(self):
        pass


def planned_tasks(study, folder, seconds, *, sends_files=False):
    study, store = crossed(study), Store(folder)
    index = Index(store, 0)
    work = list(planner.survey(study.conditions, study.study.keep, index, PrecisionCheck(store)))
    return list(
        planner.tasks(work, index, study.study.keep, lambda: planner.Sizing(seconds, sends_files), None)
    )


def test_a_task_holds_fewer_tallies_where_tests_have_many_cuts(out):
    test = {
        "selector": "elr",
        "cut": "none",
        "cuts": list(range(-2, 3)),
        "alpha": [at / 1000 for at in range(1, 151)],
    }
    tasks = planned_tasks(small(simulees={"n": 10}, test=test), out, 10**6)
    assert [len(task.jobs) for task in tasks] == [100, 50]


def test_workers_write_their_own_files_and_send_only_index_entries(out, monkeypatch):
    executor = Scripted(monkeypatch)
    run(small(keep="paths", simulees={"n": 3000}), out)
    assert max(len(pickle.dumps(result)) for _, result in executor.done) < 2000


@pytest.mark.parametrize("elsewhere", ["nothing", "another results folder"])
def test_workers_that_cannot_reach_the_results_send_them_in_pieces(
    elsewhere, out, tmp_path, monkeypatch, capfd
):
    study = small(keep="paths", simulees={"n": 30_000}, test={"exposure": "randomesque", "max_items": 10})
    run(study, tmp_path / "clean")
    other = tmp_path / ("clean" if elsewhere != "nothing" else "missing")
    before = sorted(other.rglob("*"))
    monkeypatch.setattr(worker, "MAX_SENT_BYTES", 100_000)
    monkeypatch.setitem(planner.MAX_ROWS, Keep.PATHS, 50_000)
    monkeypatch.setattr("sweep.execution.evaluator.SECONDS_WORTH_SENDING", 0)
    executor = Scripted(
        monkeypatch, change=lambda task: replace(task, destination=task.destination._replace(location=other))
    )
    run(study, out, workers=1, quiet=False)
    assert capfd.readouterr().err.count("A worker cannot reach") == 1
    first_task, first_result = executor.done[0]
    assert sum(chunk.stop - chunk.first for _, chunk in first_result.chunks) < sum(
        job.stop - job.first for job in first_task.jobs
    )
    assert max(job.stop - job.first for task, _ in executor.done[1:] for job in task.jobs) <= 5000
    assert (stored_simulees(out), sorted(other.rglob("*"))) == (60_000, before)
    assert_same_tables(out, tmp_path / "clean")


def test_a_conditions_chunks_start_when_its_own_calibration_ends(out, monkeypatch, small_fits):
    executor = Scripted(monkeypatch, is_slow=lambda task: len(task.bank) == 60)
    capped = {"selector": "fi-bound", "exposure": "sympson-hetter", "exposure_cap": 0.9, "max_items": 3}
    assert run(small(bank={"size": [60, 70]}, test=capped), out).is_complete
    order = [(len(task.bank), isinstance(task.jobs[0], Fitting)) for task, _ in executor.done]
    assert order == [(70, True), (70, False), (60, True), (60, False)]


def test_the_cells_of_a_search_advance_independently(out, tmp_path, monkeypatch):
    goal = {"vary": {"test.max_items": [2, 6]}, "require": ["error_rate<=0.3"]}
    study = small(simulees={"n": 100}, bank={"size": [60, 70]}, test={"selector": "elr"}, tune=goal)
    usual = sweep.tune(study, tmp_path / "usual", workers=0, quiet=True)
    executor = Scripted(monkeypatch, is_slow=lambda task: len(task.bank) == 60)
    assert str(sweep.tune(study, out, quiet=True).table) == str(usual.table)
    sizes = [len(task.bank) for task, _ in executor.done]
    assert sizes == sorted(sizes, reverse=True)
    assert sizes.count(70) > 3 < sizes.count(60)


def test_tasks_grow_with_the_cluster_but_not_for_a_small_study():
    assert [planner.task_seconds(1e6, workers) for workers in (2, 256, 5000)] == [5, 5, 25]
    assert planner.task_seconds(25, 5000) == 0.5


@pytest.mark.parametrize("keep", ["simulees", "paths"])
def test_only_tasks_whose_rows_are_sent_are_cut_to_fit_in_memory(keep, out):
    study = small(keep=keep, simulees={"n": 10**8})
    written, sent = (planned_tasks(study, out, 20, sends_files=sends) for sends in (False, True))
    assert min(sum(job.cost for job in task.jobs) for task in written[:-1]) > 10
    assert all(job.batch <= 250_000 for task in written for job in task.jobs)
    assert (
        max(sum(job.stop - job.first for job in task.jobs) for task in sent) <= 1.25 * sent[0].jobs[0].batch
    )


def test_an_input_that_tasks_share_travels_once(out):
    selector = f"{ROOT / 'tests/own_rules.py'}:mean_elr"
    tasks = planned_tasks(
        small(simulees={"n": 10**7}, bank={"size": 2000}, test={"selector": selector}), out, 0.5
    )
    cluster = []
    packer = Packer(lambda data: cluster.append(data) or data)
    packed = [packer.pack(task) for task in tasks[:20]]
    assert len(cluster) == 2
    assert max(len(one.data) for one in packed) < 5000
    assert 10**6 < len(pickle.dumps(tasks[0])) < packer.bytes < 1.2 * len(pickle.dumps(tasks[0]))
    for task, one in zip(tasks, packed, strict=False):
        back = unpacked(one.data, one.references)
        assert (back.jobs[0].first, back.bank.digest) == (task.jobs[0].first, task.bank.digest)
        assert np.array_equal(
            *(each.jobs[0].condition.own_rule.criterion.formula.scores for each in (back, task))
        )
        assert packer.bytes > 10**6
        packer.release(one)
    assert packer.bytes == 0


def job_file(tmp_path, number, text):
    (path := tmp_path / f"_ray_pkg_{number}f0/study.toml").parent.mkdir()
    path.write_text(text)
    return path


def test_two_unnamed_studies_of_ray_jobs_do_not_replace_each_others_tables(out, tmp_path):
    unnamed = SMALL_TOML.replace('name = "small"', "")
    before = run(job_file(tmp_path, 1, unnamed), out).summary
    for number, text in enumerate((unnamed, SMALL_TOML), 2):
        with pytest.raises(sweep.InputError, match="shares no condition"):
            run(job_file(tmp_path, number, text.replace("seed = 7", "seed = 8")), out)
    assert sweep.load(out).summary.equals(before)
    assert len(run(job_file(tmp_path, 4, unnamed.replace("cut = 0.2", "cut = [0.2, 1]")), out).summary) == 4


def test_the_winner_of_a_ray_job_outlives_the_jobs_files(out, tmp_path):
    text = SMALL_TOML.replace('model = "3pl"\nsize = 60', 'file = "bank.csv"\nscaling = 1').replace(
        '["fi-bound", "elr"]', '"own.py:near"'
    )
    study = job_file(
        tmp_path, 1, text + '[tune]\nvary = { "test.max_items" = [2, 3] }\nrequire = ["error_rate<=0.4"]\n'
    )
    study.with_name("bank.csv").write_text("a,b\n" + "".join(f"1.5,{at / 10 - 1}\n" for at in range(20)))
    study.with_name("own.py").write_text(
        "def near(theta, bank, cut, delta):\n    return -abs(bank.b - theta[:, None])\n"
    )
    tuning = sweep.tune(study, out, workers=0, quiet=True)
    study.parent.rename(tmp_path / "gone")
    again = run(tuning.file, tmp_path / "again")
    assert again.summary["condition"].equals(sweep.load(tuning.folder).summary["condition"])
