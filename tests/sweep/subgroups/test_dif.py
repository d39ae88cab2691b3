"""Items that are harder or easier for one subgroup."""

import numpy as np
import pytest

import cct
from cct.settings import BankSettings
from tests.reference.reality import Reality, drifted
from tests.studies import crossed, run, small
from tests.sweep.subgroups.studies import ITEMS, on_file, one, reference_bank

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize("model", ["3pl", "gpcm", "grm"])
def test_dif_on_all_items_is_a_lower_theta_with_the_same_draws(model):
    bank, test = (
        BankSettings.parse({"model": model, "size": 60}).generate(2),
        {"selector": "elr", "cut": 0, "max_items": 12},
    )
    ours = cct.simulate(
        bank, 3000, subgroups={"a": {"share": 0.5, "dif": 0.4}, "b": {"share": 0.5}}, paths=True, **test
    )
    lowered = cct.simulate(bank, theta=ours.theta - 0.4 * (ours.subgroup == 0), paths=True, **test)
    for name in ("simulee", "position", "item", "response"):
        assert np.array_equal(getattr(ours.paths, name), getattr(lowered.paths, name))
    assert np.array_equal(ours.decision, lowered.decision)
    assert np.array_equal(ours.true_class, ours.theta >= 0)
    assert not np.array_equal(ours.true_class, lowered.true_class)


def test_only_the_named_items_have_dif_and_only_for_their_subgroup(tmp_path, out):
    subgroups = {"focal": {"share": 0.5, "dif": 0.8, "dif_items": "AREA == 'p'"}, "others": {"share": 0.5}}
    study = on_file(tmp_path / "in", subgroups, ITEMS[:16], selector="form", form="best", max_items=16)
    results = run(study | {"simulees": {"n": 20_000, "theta": 0.2}, "reality": {"b_error": -0.3}}, out)
    steps = results.paths.merge(results.simulees[["simulee", "subgroup"]])
    shares = steps.pivot_table("response", "item", "subgroup").loc[ITEMS["ID"][:16]]
    for name, shifts in (("focal", 0.8 * (ITEMS["AREA"][:16] == "p")), ("others", 0)):
        chances = Reality(drifted(reference_bank(ITEMS[:16]), shifts - 0.3)).probabilities([0.2])[0, :, 1]
        assert shares[name].tolist() == pytest.approx(chances, abs=4 * (0.25 / 10_000) ** 0.5)


def test_a_share_of_the_items_has_dif_and_a_larger_share_holds_a_smaller():
    study = small(
        subgroup={"a": {"share": 1, "dif": "uniform(0.2, 0.6)", "dif_items": [0.1, 0.5]}},
        test={"selector": "elr"},
    )
    few, many = (each.condition.subgroups[0].truth.b - each.bank.b for each in crossed(study).conditions)
    assert ((few > 0.2).sum(), (many > 0.2).sum(), (np.abs(many) < 1e-8).sum()) == (6, 30, 30)
    assert many[few > 0.2] == pytest.approx(few[few > 0.2])
    assert 0.45 < many.max() < 0.6


def test_each_draw_gives_the_items_other_dif():
    study = small(bank={"draw": [1, 2]}, test={"selector": "elr"}, **one(dif="normal(0, 0.5)"))
    shifts = [each.condition.subgroups[0].truth.b - each.bank.b for each in crossed(study).conditions]
    assert abs(np.corrcoef(shifts)[0, 1]) < 4 / 60**0.5
