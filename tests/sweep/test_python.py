"""The Python interface, and users' own selectors."""

import numpy as np
import pandas as pd
import pytest

import cct
import sweep
from tests.studies import run, small

RULES = """
import numpy as np
import cct

def mine(theta, bank, cut, delta):
    logs = cct.log_probabilities(bank, np.array([cut - delta, cut + delta]))
    expected = np.einsum("kpi,ki->pi", cct.probabilities(bank, theta), logs[:, 1] - logs[:, 0])
    return np.where(theta > cut, 1, -1)[:, None] * expected
"""


def test_a_copy_of_elr_gives_elrs_paths_on_the_pool_and_an_edit_recomputes_it(tmp_path):
    (rules := tmp_path / "rules.py").write_text(RULES)
    selectors = {"built": "elr", "own": f"{rules}:mine"}
    test = {"selector": selectors, "cut": [0, 0.7], "exposure": ["none", "randomesque"]}
    study = small(keep="paths", bank={"model": ["3pl", "gpcm"]}, test=test)
    results = run(study, tmp_path / "out", workers=1)
    built, own = (results.table("paths", ["item", "theta_hat"], selector=name) for name in selectors)
    assert len(own) > 8 * 300
    assert own[["item", "theta_hat"]].equals(built[["item", "theta_hat"]])
    rules.write_text(RULES + "# a comment\n")
    assert sweep.plan(study, tmp_path / "out").conditions_left == 0
    rules.write_text(RULES.replace("1, -1", "1, -2"))
    assert sweep.plan(study, tmp_path / "out").conditions_left == 8


def test_a_rule_that_ignores_the_estimate_is_a_fixed_order():
    bank = cct.Bank.of(cct.Item("2pl", b=b) for b in (0.5, -1, 2, 0))
    hardest = lambda theta, bank, cut, delta: np.tile(bank.b, (len(theta), 1))  # noqa: E731
    outcomes = cct.simulate(bank, 5, selector=hardest, cut=0, min_items=4, max_items=4, paths=True)
    assert outcomes.paths.item.tolist() == [2, 0, 3, 1] * 5


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda theta, bank, cut, delta: cct.information(bank, theta).T, "returned the shape"),
        (lambda theta, bank, cut, delta: np.log(theta[:, None] + bank.a), "returned nan for item"),
        (lambda theta: theta, "TypeError.*rule\\(theta, bank, cut, delta\\)"),
        (lambda theta, bank, *_: np.random.default_rng().random((len(theta), len(bank))), "randomness"),
        ("absent.py:rule", "no file absent.py"),
        (f"{__file__}:smal", 'did you mean "small"'),
    ],
)
def test_a_faulty_rule_is_reported_before_the_run(rule, message, tmp_path):
    with pytest.raises(sweep.InputError, match=message):
        run(small(test={"selector": rule}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_tables_come_filtered_and_with_their_factors(tmp_path):
    run(small(bank={"size": {"few": 30, "many": 60}}, test={"cut": np.array([0, 0.5])}), tmp_path)
    results = sweep.load(tmp_path)
    everyone = results.simulees
    assert list(everyone)[:5] == ["condition", "bank_size", "bank_size_label", "selector", "cut"]
    expected = everyone.query("bank_size == 30 and cut == 0.5 and forced")
    for size in ("few", 30, ["few"]):
        some = results.table("simulees", ["theta"], bank_size=size, cut=0.5, forced=True)
        assert 0 < len(some) < len(everyone)
        assert some["theta"].tolist() == expected["theta"].tolist()
    assert results.lengths.groupby("selector")["count"].sum().tolist() == [1200, 1200]
    with pytest.raises(sweep.InputError, match="Choose from: fi-bound, elr"):
        results.table("lengths", selector="kl")
    with pytest.raises(sweep.InputError, match='keep = "paths"'):
        results.table("paths")


@pytest.mark.parametrize("content", [["none", "proportional"], "proportional"])
def test_the_items_content_does_not_hide_the_setting(tmp_path, content):
    items = pd.DataFrame({"a": 1.5, "b": np.linspace(-2, 2, 30), "content": ["sums", "sums", "shapes"] * 10})
    study = small(test={"selector": "elr", "content": content}) | {"bank": {"file": items, "scaling": 1}}
    results = run(study, tmp_path)
    balanced = results.summary.query("content == 'proportional'")["condition"].item()
    assert results.table("exposure", content="proportional")["condition"].tolist() == [balanced] * 30
    some = results.table("exposure", ["item_content"], content="proportional", item_content="shapes")
    assert some["item_content"].tolist() == ["shapes"] * 10
    if isinstance(content, list):
        assert results.exposure["content"].fillna("none").tolist() == ["none"] * 30 + ["proportional"] * 30
        assert results.exposure["item_content"].tolist() == items["content"].tolist() * 2
    else:
        assert results.table("exposure", content="sums")["content"].tolist() == ["sums"] * 20


def test_a_tables_own_cut_does_not_hide_the_factor(tmp_path):
    test = {"selector": "elr", "cut": [0, "none"], "cuts": ["none", [-1, 1]]}
    exclude = [{"test.cut": 0, "test.cuts": [-1, 1]}, {"test.cut": "none", "test.cuts": "none"}]
    results = run(small(test=test, exclude=exclude), tmp_path)
    assert results.table("by_cut", cut="none")["at_cut"].tolist() == [-1, 1]
    assert results.table("by_cut", at_cut=1)["at_cut"].tolist() == [1]
    assert results.table("by_cut", cut=0).empty


def test_results_stay_with_their_study_when_the_folder_moves_on(tmp_path):
    earlier = run(small(test={"cut": [0, 1]}), tmp_path)
    before = earlier.simulees
    run(small(test={"cut": [0, 2]}), tmp_path)
    assert earlier.simulees.equals(before)


@pytest.mark.parametrize("name", ["workers", "chunk_size"])
def test_a_fraction_of_a_count_is_refused(name, out):
    with pytest.raises(sweep.InputError, match="give a whole number"):
        sweep.run(small(), out, **{name: 1.5})
