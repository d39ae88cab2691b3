"""Several cuts and content balancing, from the study file to the report."""

import numpy as np
import pandas as pd
import pytest

from sweep.analysis.designs import ResultsByDesign
from sweep.reporting import sections
from sweep.reporting.roles import choose_roles
from tests.studies import assert_same_tables, run, small
from tests.sweep.direct import binned_sem

BANK = pd.DataFrame({"a": 1.5, "b": np.linspace(-2, 2, 60), "topic": ["x", "y", "z"] * 20})
TEST = {
    "cut": "none",
    "cuts": [[-0.5, 0.6], [0.2]],
    "content": ["none", "x=70%, y=25%, z=5%"],
    "content_column": "topic",
    "delta": 0.5,
}
STUDY = small(keep="paths", test=TEST) | {"bank": {"file": BANK, "scaling": 1}}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(STUDY, tmp_path_factory.mktemp("new"))


def test_by_cut_follows_from_the_simulees(results):
    several = results.summary[results.summary["cuts"].notna()]
    assert several[["cut", "pass_rate", "false_positive_share"]].isna().all(axis=None)
    assert len(results.by_cut) == 2 * len(several) == 8
    for row in results.by_cut.itertuples():
        rows = results.table("simulees", condition=row.condition)
        master, passed = rows["theta"] >= row.cut, rows["decision"] > (row.cut > 0)
        expected = (passed.mean(), (passed != master).mean(), passed[master].mean())
        assert (row.pass_rate, row.error_rate, row.sensitivity) == pytest.approx(expected)
        assert row.base_rate_mcse == pytest.approx(binned_sem(master, rows["theta"], [-0.5, 0.6]))


def test_content_follows_from_the_paths(results):
    assert len(results.content) == 4 * 3
    for row in results.content.itertuples():
        paths = results.table("paths", condition=row.condition)
        is_own = (BANK["topic"].to_numpy()[paths["item"].astype(int) - 1] == row.area) & paths["item"].notna()
        expected = (is_own.mean(), 1 - is_own.groupby(paths["simulee"]).any().mean())
        assert (row.achieved, row.share_without) == pytest.approx(expected)
        assert row.target == pytest.approx({"x": 0.7, "y": 0.25, "z": 0.05}[row.area])


def test_they_do_not_depend_on_chunks(results, tmp_path):
    assert_same_tables(run(STUDY, tmp_path, chunk_size=70).folder, results.folder)


def test_the_report_shows_them(results):
    designs = ResultsByDesign(results)
    layout = choose_roles(designs, None, None, None)
    for section in (sections.by_cut_section(designs, layout), sections.content_section(designs, layout)):
        assert section.blocks[0].draw()["data"]["values"]
        assert len(section.blocks[-1].frame) in (8, 12)
    assert set(designs.populations()) == {"cut = 0.2", "cuts = -0.5, 0.6"}
