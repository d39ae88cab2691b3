"""The numbers that `sweep run` ends with, against the simulees' rows."""

import re

import pytest

import sweep
from sweep.cli.closing import closing_text
from tests.studies import run, small
from tests.sweep import direct


@pytest.mark.parametrize("lengths", [[3, 20], [2, 3, 4, 5, 6, 7, 30]])
def test_it_shows_each_cell_of_a_small_study_and_the_means_of_a_larger_one(lengths, tmp_path):
    text = closing_text(run(small(test={"max_items": lengths}), tmp_path))
    items = direct.published(tmp_path, "exposure")
    cells = (
        direct.simulees(tmp_path)
        .groupby(["selector", "max_items"])[["length", "error_rate", "forced"]]
        .mean()
    )
    cells["highest"] = items.groupby(cells.index.names)["count"].max() / 300
    expected = dict(cells.iterrows())
    if len(cells) > 12:
        expected = {
            (name, level): own.mean() for name in cells.index.names for level, own in cells.groupby(name)
        }
        expected["all",] = cells.mean()
    shown = {tuple(words[:-4]): words[-4:] for words in map(str.split, text.splitlines())}
    for labels, values in expected.items():
        for number, value, digits in zip(shown[tuple(map(str, labels))], values, (2, 4, 3, 3), strict=True):
            assert float(number) == pytest.approx(value, abs=0.501 * 10**-digits), labels


@pytest.mark.parametrize(
    ("lengths", "shown"), [(range(2, 14), range(2, 14)), (range(2, 31), range(2, 31, 2))]
)
def test_draws_are_pooled_and_no_factor_is_dropped(lengths, shown, tmp_path):
    study = small(simulees={"n": 20}, bank={"draw": [1, 2]}, test={"selector": "elr", "max_items": lengths})
    results = run(study, tmp_path)
    text, means = closing_text(results), results.summary.groupby("max_items")["mean_length"].mean()
    assert "bank_draw" not in text
    for length in shown:
        assert re.search(rf" {length} +{means[length]:.2f} ", text)


def test_one_of_anything_is_singular(tmp_path):
    results = run(small(test={"selector": "elr"}), tmp_path)
    said = [
        closing_text(results),
        results,
        sweep.status(tmp_path),
        sweep.plan(small(test={"selector": "elr"})),
    ]
    said += [sweep.choose(results, [f"error_rate<={limit}"]) for limit in (0.001, 0.9)]
    assert not re.search(r"\b1 (conditions|designs|cells|draws)", " ".join(map(repr, said)))
