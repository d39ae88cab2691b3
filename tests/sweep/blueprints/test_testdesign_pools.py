"""TestDesign's example pools are not ours to ship. Set TESTDESIGN_POOLS to its inst/extdata to run these."""

import os
from pathlib import Path

import pytest

from tests.blueprints import given, reference_of
from tests.studies import run
from tests.sweep.design.test_panels import BEST, exported_panel, routes_of

FOLDER = os.environ.get("TESTDESIGN_POOLS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="TESTDESIGN_POOLS is not set")
CONTROLS = {
    "none": {},
    "randomesque": {"exposure": "randomesque", "group_size": 5},
    "sympson-hetter": {"exposure": "sympson-hetter", "exposure_cap": 0.4},
}


def bank_of(pool):
    kinds = {"file": "itempool", "attributes": "itemattrib", "set_attributes": "stimattrib"}
    return {key: path for key, kind in kinds.items() if (path := Path(FOLDER, f"{kind}_{pool}.csv")).exists()}


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize("is_fixed", [True, False], ids=["fixed", "variable"])
@pytest.mark.parametrize(("pool", "length"), [("science_1000", 30), ("reading_303", 30), ("fatigue_95", 12)])
def test_ten_thousand_tests_comply(pool, length, is_fixed, control, out):
    test = {"blueprint": Path(FOLDER, f"constraints_{pool}.csv"), "selector": "fi-ability", "cut": 0}
    if is_fixed:
        test |= {"stop": "fixed", "max_items": length}
    else:
        test |= {"blueprint_counts": "proportional", "min_items": length // 2, "max_items": length * 3 // 2}
    study = {
        "keep": "paths",
        "simulees": {"n": 10_000},
        "bank": bank_of(pool),
        "test": test | CONTROLS[control],
    }
    results, reference = run(study, out), reference_of(study)
    (tests,) = given(results).values()
    assert len(tests) == 10_000
    assert not any(map(reference.broken, set(map(tuple, tests))))
    assert results.summary["blueprint_met_rate"].item() == 1
    assert (len(set(map(len, tests))) == 1) == is_fixed
    print(results.summary[["mean_length", "error_rate", "max_exposure", "cap_met"]])


@pytest.mark.parametrize("panels", [1, 2])
@pytest.mark.parametrize(("pool", "length"), [("science_1000", 30), ("reading_303", 30), ("fatigue_95", 12)])
def test_every_route_of_a_panel_complies(pool, length, panels, out, tmp_path):
    test = {"blueprint": Path(FOLDER, f"constraints_{pool}.csv"), "cut": 0, "max_items": length}
    study = {"bank": bank_of(pool), "test": test | {"panels": panels}}
    table = exported_panel(run(study, out, set=BEST), tmp_path / "handoff")
    assert list(map(reference_of(study).broken, routes_of(table))) == [[]] * 9 * panels
    print(f"{len(table) - table['item'].nunique()} of its {len(table)} places repeat an item")
