"""Nydick's redrawn figures and the measures of the claims, against direct computation."""

import tomllib
from itertools import combinations
from statistics import mean

import pandas as pd
import pytest

from sweep.analysis.designs import ResultsByDesign
from sweep.papers.catalogue import BUILT_IN_FOLDER
from sweep.papers.replication import replication_section
from tests.studies import run
from tests.sweep import direct, drawn
from tests.sweep.direct import assert_same

CLAIMS = tomllib.loads((BUILT_IN_FOLDER / "nydick.paper.toml").read_text("utf-8"))["claim"]
# What the paper's figures show: the result, and the bank's size, b and c.
FIGURES = {
    1: ("mean_length", 750, "flat", "zero"),
    2: ("error_rate", 750, "flat", "zero"),
    3: ("deviance", 750, "flat", "quarter"),
    4: ("deviance", 750, "flat", "zero"),
    5: ("error_rate", 750, "flat", "quarter"),
    6: ("error_rate", 750, "flat", "zero"),
    7: ("deviance", 1500, "peaked", "quarter"),
    8: ("deviance", 1500, "peaked", "zero"),
    9: ("error_rate", 1500, "peaked", "quarter"),
    10: ("error_rate", 1500, "peaked", "zero"),
}
BANK = ["bank_size", "b", "c"]


def blocks(results):
    return drawn.charts_and_tables(replication_section(ResultsByDesign(results)))


@pytest.fixture(scope="module")
def replication(tmp_path_factory):
    """The four banks of the figures, at three of the cuts."""
    study = tomllib.loads((BUILT_IN_FOLDER / "nydick.toml").read_text("utf-8"))
    del study["bank"]["b"]["moderate"], study["bank"]["c"]["random"]
    study["exclude"] = [{"bank": {"size": 750, "b": "peaked"}}, {"bank": {"size": 1500, "b": "flat"}}]
    results = run(study, tmp_path_factory.mktemp("nydick"), set={"simulees.n": 150, "test.cut": [-3, 0, 2]})
    twins, counted = (
        rows.rename(columns={"bank_b_label": "b", "bank_c_label": "c"})
        for rows in (direct.twins(results), direct.simulees(results.folder))
    )
    return *blocks(results), twins, counted


@pytest.fixture(scope="module")
def trajectories(tmp_path_factory):
    results = run("nydick-trajectories", tmp_path_factory.mktemp("trajectories"))
    items = pd.read_parquet(results.folder / "exposure", columns=["condition", "item", "b"])
    return *blocks(results), direct.published(results.folder, "paths").merge(items)


def lengths_by_theta(rows):
    theta = direct.bin_middles(rows["theta"].clip(-2.1, 2.1))
    return rows.assign(theta=theta).groupby([*BANK, "cut", "selector", "theta"])["mean_length"].mean()


@pytest.mark.parametrize("number", FIGURES)
def test_the_figures_by_cut(replication, number):
    (charts, _, rows, _), (column, *bank) = replication, FIGURES[number]
    rows = direct.with_deviance(rows[(rows[BANK] == bank).all(axis=1)], "cut")
    # A twin's error allows for one missed simulee, whose length is off by a quarter of the possible span.
    rows["least_se"] = rows["weight"] * (rows["max_items"] - rows["min_items"]) / 4 / rows["n"]
    if number <= 2:
        rows = rows[rows["selector"].isin(["fi-bound", "fi-ability", "fi-middle"])]
    figure = charts[f"paper-figure-{number:02}"].draw()
    assert_same(drawn.series(figure), direct.means_by(rows, ["selector", "cut"], column))


def test_the_figure_by_theta(replication):
    charts, _, _, rows = replication
    lengths = lengths_by_theta(rows).xs(0, level="cut")
    expected = (lengths - lengths.groupby([*BANK, "theta"]).transform("median")).reset_index(name="value")
    expected["bank"] = [f"{size} items, b {b}, c {c}" for size, b, c in expected[BANK].to_numpy()]
    found = drawn.series(charts["paper-figure-11"].draw())
    assert_same(found[["value"]], expected.set_index(["bank", "selector", "theta"]))


@pytest.mark.parametrize(("number", "theta", "c"), [(12, -2, 0), (13, 2, 0), (14, -2, 0.25), (15, 2, 0.25)])
def test_the_figures_of_single_tests(trajectories, number, theta, c):
    charts, _, paths = trajectories
    paths = paths.query(f"simulees_theta == '{theta}' and bank_c == '{c}'")
    figure = charts[f"paper-figure-{number}"].draw()
    assert sorted(drawn.panels(figure, "item", "point")) == sorted(set(paths["selector"]))
    for selector, path in paths.groupby("selector"):
        drawn.assert_shows_test(figure, selector, path, theta, cut=0)


def in_one_case(claim, rows):
    """A claim's measure in one bank, cut and bin of theta."""
    length, measure = dict(zip(rows["selector"], rows["mean_length"], strict=True)), claim["measure"]
    if measure == "error_range":
        return max(rows["error_rate"]) - min(rows["error_rate"])
    if measure in ("same_ranking", "same_pairs"):
        agreements = []
        for penalty in (100, 500):
            loss = dict(zip(rows["selector"], rows[f"loss_{penalty}"], strict=True))
            pairs = [(length[x] - length[y]) * (loss[x] - loss[y]) >= 0 for x, y in combinations(length, 2)]
            agreements.append(all(pairs) if measure == "same_ranking" else mean(pairs))
        return mean(agreements)
    is_best = claim.get("against", "best") == "best"
    ours = [length[name] for name in claim["of"]]
    theirs = [length[name] for name in (set(length) - set(claim["of"]) if is_best else claim["against"])]
    if measure == "saving":
        return (min(theirs) if is_best else mean(theirs)) - mean(ours)
    return min(ours) <= min(theirs) + claim.get("within", 0)


def over_cases(claim, rows):
    cases = rows.groupby([name for name in (*BANK, "cut", "theta") if name in rows])
    return mean(float(in_one_case(claim, case)) for _, case in cases)


def over_paths(claim, paths):
    late = paths[paths["position"] >= 50]
    if claim["measure"] == "item_place":
        return late["b"].sum() / late["theta_hat"].sum()
    ours, theirs = (late.loc[late["selector"].isin(claim[side]), "b"].mean() for side in ("of", "against"))
    return ours - theirs


def assert_claims(table, rows_by_table, measure):
    claims = [claim for claim in CLAIMS if claim.get("table", "summary") in rows_by_table]
    assert table["claim"].tolist() == [claim["text"] for claim in claims]
    for claim, shown in zip(claims, table.itertuples(), strict=True):
        rows = rows_by_table[claim.get("table", "summary")]
        rows = rows.query(claim["where"]) if "where" in claim else rows
        parts = [part for _, part in rows.groupby(claim["each"])] if "each" in claim else [rows]
        values = [measure(claim, part) for part in parts]
        ends = [float(text) for text in shown.measured.removeprefix("from ").split(" to ")]
        # Three significant digits are shown.
        assert (ends[0], ends[-1]) == pytest.approx((min(values), max(values)), rel=0.005), claim["text"]
        holds = all(claim.get("least", value) <= value <= claim.get("most", value) for value in values)
        assert shown.verdict == ("in range here" if holds else "out of range here"), claim["text"]


def test_the_claims_about_length_and_error(replication):
    _, tables, rows, counted = replication
    means = rows.groupby([*BANK, "cut", "selector"])[
        ["mean_length", "error_rate", "loss_100", "loss_500"]
    ].mean()
    evidence = {"summary": means.reset_index(), "conditional": lengths_by_theta(counted).reset_index()}
    assert_claims(tables["claims"], evidence, over_cases)


def test_the_claims_about_single_tests(trajectories):
    _, tables, paths = trajectories
    assert_claims(tables["claims"], {"trajectories": paths.assign(design=paths["condition"])}, over_paths)
