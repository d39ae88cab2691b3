"""Only what was run with a paper's settings is compared with that paper."""

import pandas as pd
import pytest

import sweep
from sweep.analysis.designs import ResultsByDesign
from sweep.papers.claims import Evidence, judge
from sweep.papers.replication import replication_section
from sweep.reporting.blocks import Chart, Table
from tests.studies import crossed, run


def test_a_claim_that_fails_is_shown_as_failing():
    rows = pd.DataFrame({"cut": [0, 0, 1, 1], "selector": ["x", "y"] * 2, "mean_length": [10, 12, 10, 15]})
    rows = pd.concat(rows.assign(draw=draw) for draw in range(5))
    claim = {"text": "", "measure": "saving", "of": ["x"], "against": ["y"], "least": 1, "most": 4}
    assert [judge(claim, rows)[key] for key in ("measured", "verdict")] == ["3.5", "holds"]
    assert [judge(claim | {"each": "cut"}, rows)[key] for key in ("measured", "verdict")] == [
        "from 2 to 5",
        "does not hold",
    ]
    assert judge(claim | {"against": ["z"]}, rows)["verdict"] == "not tested"
    assert (
        judge(claim | {"against": ["y", "z"]}, rows)["measure"]
        == "items that x saves over the mean of y and z"
    )


def replication(study, folder, **overrides):
    blocks = replication_section(ResultsByDesign(run(study, folder, set=overrides))).blocks
    return {block.name: block for block in blocks if isinstance(block, Chart | Table)}, blocks


def test_lau_and_wangs_tables_stand_beside_ours(tmp_path):
    parts, blocks = replication("lau-wang-72", tmp_path, **{"simulees.n": 200, "test.exposure": "none"})
    row = parts["paper-table-3"].frame.query(
        "cut == '0.8' and width == '1.0' and pool == '90' and info == 'KL'"
    )
    ours = sweep.load(tmp_path).summary.query(
        "cut == 0.8 and delta == 0.5 and bank_size == 90 and selector == 'kl-bound'"
    )
    assert row["test_length difference"].item() == pytest.approx(ours["expected_mean_length"].item() - 4.622)
    assert "Only 16 of the paper's 48" in str(blocks)


def test_nydicks_figures_and_claims_come_from_what_was_run(tmp_path):
    overrides = {"simulees.n": 100, "bank.size": 750, "bank.b": "uniform(-4, 4)", "bank.c": 0, "test.cut": 0}
    parts, _ = replication("nydick", tmp_path, **overrides)
    assert {int(name[-2:]) for name in parts if "figure" in name} == {1, 2, 4, 6, 11}
    claims = parts["claims"].frame
    lengths = sweep.load(tmp_path).summary.set_index("selector")["expected_mean_length"]
    saved = lengths[["fi-bound", "fi-ability"]].mean() - lengths["fi-middle"]
    assert float(claims["measured"][0]) == pytest.approx(saved, rel=0.01)
    assert claims["verdict"][1] == "not tested"


def test_other_settings_under_a_papers_name_are_not_compared(tmp_path):
    parts, _ = replication(
        "lau-wang", tmp_path, **{"simulees.n": 10, "test.exposure": "none", "test.alpha": 0.1}
    )
    assert not parts


def test_results_that_are_older_than_a_setting_are_still_compared(tmp_path):
    designs = ResultsByDesign(run("lau-wang", tmp_path, set={"simulees.n": 10, "test.exposure": "none"}))
    designs.settings["simulees_subset"] = None  # as a folder of release 0.1.0 has it
    assert "Only 16 of the paper's 48" in str(replication_section(designs).blocks)


@pytest.mark.parametrize(
    ("savings", "verdict"),
    [
        ([2], "in range here"),
        ([2, 2, 2, 2], "in range here"),
        ([0], "out of range here"),
        ([0, 2], "depends on the draw"),
        ([2, 2, 2, 2, 2], "holds"),
        ([2, 2, 2, 2, 2, 2, 2, 0.9], "depends on the draw"),
        ([0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 1.1, 1.1], "depends on the draw"),
        ([0, 0, 0, 0, 0, 1, 1, 1], "depends on the draw"),
        ([0, 0, 0, 0, 0, 0, 0, 1.1], "does not hold"),
    ],
)
def test_a_claim_is_judged_over_draws(savings, verdict):
    rows = pd.concat(
        pd.DataFrame({"cut": 0, "selector": ["x", "y"], "mean_length": [10, 10 + saving], "draw": draw})
        for draw, saving in enumerate(savings)
    )
    row = judge({"text": "", "measure": "saving", "of": ["x"], "against": ["y"], "least": 1}, rows)
    assert row["verdict"] == verdict
    assert row["draws in range"] == f"{sum(saving >= 1 for saving in savings)} of {len(savings)}"


def test_the_claims_about_single_tests_are_judged_on_every_simulee_of_each_draw(out):
    changes = {"bank.size": 600, "simulees.n": 4, "bank.draw": [1, 2, 3, 4, 5]}
    results = run("nydick-trajectories-draws", out, set=changes)
    designs = ResultsByDesign(results)
    ours = designs.settings.reset_index(names="design")
    rows = Evidence(designs, ours, is_trajectories=True).by_draw("trajectories", None)
    paths = results.table("paths").merge(results.exposure[["condition", "item", "b"]])
    expected = paths.query("position >= 50").groupby("condition")["b"].mean()
    assert rows["draw"].nunique() == 5
    assert rows.set_index("condition")["location"].to_dict() == pytest.approx(expected.to_dict())


def test_a_companion_study_is_its_papers_study_on_more_draws():
    for name in ("nydick", "nydick-trajectories"):
        paper, companion = (crossed(one, {"bank.draw": 1}).conditions for one in (name, f"{name}-draws"))
        assert [(one.bank.digest, one.condition.test) for one in paper] == [
            (one.bank.digest, one.condition.test) for one in companion
        ]
