"""The numbers that the report's sections draw and tabulate, against direct computation."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from sweep.analysis.designs import ResultsByDesign
from sweep.design.study import THETA
from sweep.reporting import study_page
from sweep.reporting.blocks import Explorer
from sweep.reporting.images import finished
from sweep.reporting.roles import choose_roles
from tests.studies import run, small
from tests.sweep import direct, drawn
from tests.sweep.direct import ENDS, assert_same

TEST = {"cut": [-0.5, 1], "max_items": [8, 20], "delta": [0.2, 0.5]}
FACTORS = ["selector", *TEST]
SHOWN = ["max_items", "selector", "cut"]  # as panel, colour and x
SELECTORS = ["fi-bound", "elr", "fi-ability"]
# The median of an odd number of selectors is one of them, and of an even number it is between two.
STUDIES = {
    "one draw": small(keep="paths", simulees={"n": 500}, test=TEST | {"selector": SELECTORS}),
    "three draws": small(
        keep="paths", bank={"draw": [1, 2, 3]}, test=TEST | {"selector": [*SELECTORS, "fi-middle"]}
    ),
}


class Report:
    """Every section's charts and tables, unrendered, beside the rows that they should follow from."""

    def __init__(self, results):
        self.designs, self.folder = ResultsByDesign(results), results.folder
        roles = choose_roles(self.designs, x="cut", color="selector", panel="max_items")
        self.sections = list(study_page.sections_of(self.designs, roles, []))
        self.by_title = {section.title: section for section in self.sections}
        self.charts, self.tables = drawn.charts_and_tables(*self.sections)
        self.counted = direct.simulees(self.folder)
        self.rows = direct.with_deviance(direct.as_answered(results), list(TEST))
        self.summary, self.items = (direct.published(self.folder, name) for name in ("summary", "exposure"))
        self.has_draws = direct.unit(self.rows) == "bank_draw"


@pytest.fixture(scope="module", params=STUDIES)
def report(request, tmp_path_factory):
    return Report(run(STUDIES[request.param], tmp_path_factory.mktemp("sections")))


def assert_marginal_means(report, name, metrics, rows, estimate):
    """The figure has a panel for each of the first metrics."""
    panels = list(drawn.marginal_means(report.charts[name].draw()))
    table = report.tables[name].set_index(["factor", "level"])
    assert len(panels) >= 2
    for panel, metric in enumerate(metrics):
        levels = {
            (factor, level): estimate(own, metric)
            for factor in FACTORS
            for level, own in rows.groupby(factor)
        }
        expected = pd.DataFrame({**levels, ("all", ""): estimate(rows, metric)}).T
        found = table.reindex(columns=[metric, f"{metric}_se"]).set_axis(["value", "se"], axis=1)
        assert_same(found, expected)
        if panel < len(panels):
            points, overall = panels[panel]
            points.index = pd.MultiIndex.from_tuples(tuple(label.split(" = ")) for label in points.index)
            assert_same(points, expected.iloc[:-1])
            assert overall == pytest.approx(expected["value"].iloc[-1])


def test_marginal_means(report):
    metrics = ["mean_length", "error_rate", "false_positive_share", "false_negative_share"]
    assert_marginal_means(report, "marginal-means", metrics, report.rows, direct.mean_of)


def test_shares_of_variation(report):
    figure, table = report.charts["variation"].draw(), report.tables["variation"].set_index("effect")
    for bars, metric in zip(
        drawn.panels(figure, "bar", "bar").values(), ["mean_length", "error_rate"], strict=True
    ):
        cells = report.rows.groupby(FACTORS)[metric].mean()
        cells -= cells.mean()
        fits = {name: cells.groupby(name).transform("mean") for name in FACTORS}
        for pair in combinations(report.designs.factors, 2):
            fits[" x ".join(pair)] = (
                cells.groupby(list(pair)).transform("mean") - fits[pair[0]] - fits[pair[1]]
            )
        expected = {effect: (fit**2).sum() / (cells**2).sum() for effect, fit in fits.items()}
        assert table[metric].to_dict() == pytest.approx(expected)
        assert bars.set_index("y")["x"].to_dict() == pytest.approx(expected)
    labels = drawn.marks(figure, "bar", "text")
    assert labels["text"].equals(labels["x"])


@pytest.mark.parametrize(
    ("name", "column"), [("length", "mean_length"), ("error", "error_rate"), ("deviance", "deviance")]
)
def test_length_error_and_deviance(report, name, column):
    expected = direct.means_by(report.rows, SHOWN, column)
    assert_same(drawn.series(report.charts[name].draw()), expected)
    assert_same(report.tables[name].set_index(SHOWN), expected)


def test_counts_are_paired_over_simulees_where_a_design_has_no_twins(out):
    counted = Report(run(small(test=TEST | {"selector": ["fi-bound", "elr-true", "fi-ability"]}), out))
    assert direct.unit(counted.rows) == "simulee"
    metrics = ["mean_length", "error_rate", "false_positive_share", "false_negative_share"]
    assert_marginal_means(counted, "marginal-means", metrics, counted.rows, direct.mean_of)
    for name, column in (("length", "mean_length"), ("error", "error_rate"), ("deviance", "deviance")):
        assert_same(counted.tables[name].set_index(SHOWN), direct.means_by(counted.rows, SHOWN, column))


def test_the_frontier(report):
    figure, table = report.charts["frontier"].draw(), report.tables["efficient-designs"]
    outcomes = ["mean_length", "error_rate"]
    cells = report.rows.groupby(FACTORS)[outcomes].mean()
    clouds, rings = drawn.panels(figure, "design", "point"), drawn.panels(figure, "efficient", "point")
    assert list(clouds) == [f"cut = {cut}" for cut in TEST["cut"]]
    for title, cut in zip(clouds, TEST["cut"], strict=True):
        own = cells.xs(cut, level="cut")
        assert len(clouds[title]) == len(own)
        for selector, cloud in clouds[title].groupby("color"):
            np.testing.assert_allclose(np.sort(cloud[["x", "y"]], axis=0), np.sort(own.loc[selector], axis=0))
        front = own[
            [not ((own <= one).all(axis=1) & (own < one).any(axis=1)).any() for one in own.to_numpy()]
        ]
        np.testing.assert_allclose(rings[title][["x", "y"]], front.sort_values("mean_length"))
        listed = table[table["within"] == title]
        assert_same(listed.set_index(own.index.names)[outcomes], front)
        numbers = drawn.panels(figure, "number", "text")[title]
        np.testing.assert_allclose(numbers[["x", "y"]], listed.set_index("#").loc[numbers["text"], outcomes])
        of_first = report.rows.merge(front.sort_values("mean_length").reset_index().iloc[:1][own.index.names])
        expected = direct.mean_of(of_first[of_first["cut"] == cut], "mean_length")
        rows = (row for row in figure["data"]["values"] if row["kind"] == "efficient")
        first = next(row for row in rows if row["panel"].split() == title.split())
        assert [first["x_low"], first["x_high"]] == pytest.approx(expected[["low", "high"]].tolist())


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("length", "mean_length"),
        ("deviance", "mean_length"),
        ("error", "error_rate"),
        ("operating-characteristic", "pass_rate"),
    ],
)
def test_curves_by_theta(report, name, column):
    rows = report.counted.assign(theta=direct.bin_middles(report.counted["theta"]))
    bins = rows.groupby([*FACTORS, "bank_draw", "theta"])[column].agg(["mean", "sem", "size"])
    bins, keys = bins[bins["size"] >= 10].reset_index(), ["cut", "selector", "theta"]
    if name == "deviance":
        bins["mean"] -= bins.groupby([*TEST, "bank_draw", "theta"])["mean"].transform("median")
    if report.has_draws:
        by_draw = bins.groupby([*keys, "bank_draw"])["mean"].mean().groupby(keys)
        value, half = by_draw.mean(), 4.30265273 * by_draw.sem()  # t with 2 degrees of freedom
    else:
        value, half = bins.groupby(keys)["mean"].mean(), direct.Z * bins.groupby(keys)["sem"].mean()
    expected = pd.DataFrame({"value": value, "low": value - half, "high": value + half})
    if column == "mean_length":
        expected.loc[half < 1e-12, ["low", "high"]] = np.nan
    else:
        n = bins.groupby([*keys, "bank_draw"])["size"].mean().groupby(keys).sum()
        expected = direct.with_share_ends(expected, half, n)
    figure, table = report.charts[f"theta-{name}"].draw(), report.tables[f"theta-{name}"]
    assert_same(drawn.series(figure), expected)
    assert_same(table.assign(cut=table["within"].str.removeprefix("cut = ")).set_index(keys)[ENDS], expected)
    assert drawn.marks(figure, "cut", "rule").to_numpy().tolist() == [[-0.5, "cut = -0.5"], [1, "cut = 1"]]


def test_the_exposure_histogram(report):
    count, n = report.items["count"], report.items["n"]
    band = (count > 0).astype(int) + sum(10 * count >= tenths * n for tenths in range(1, 10))
    is_in = pd.DataFrame({at: band == at for at in range(11)})
    table = report.tables["exposure-histogram"].set_index(["factor", "level"]).set_axis(range(11), axis=1)
    for factor in FACTORS:
        assert_same(table.loc[factor], is_in.groupby(report.items[factor]).mean())
    assert table.loc["all", ""].tolist() == pytest.approx(is_in.mean().tolist())
    bars = {
        title.removeprefix("selector = "): bars["y"].tolist()
        for title, bars in drawn.panels(report.charts["exposure-histogram"].draw(), "bar", "bar").items()
    }
    assert_same(pd.DataFrame(bars).T, is_in.groupby(report.items["selector"]).mean())


def test_the_exposure_means(report):
    n, count = report.items["n"].iloc[0], report.items["count"]
    items = report.items.assign(is_used=count > 0, pairs=count * (count - 1) / (n * (n - 1)))
    each = items.groupby([*FACTORS, "bank_draw"])
    highest = each["count"].max() / n
    conditions = pd.DataFrame(
        {
            "max_exposure": highest,
            "max_exposure_se": report.items.loc[each["count"].idxmax(), "rate_mcse"].to_numpy(),
            "utilization": each["is_used"].mean(),
            "overlap": each["pairs"].sum() / (each["count"].sum() / n),
        }
    ).reset_index()

    def estimate(own, metric):
        if report.has_draws:
            found = direct.interval(own.groupby("bank_draw")[metric].mean())
        else:
            value, se = own.reindex(columns=[metric, f"{metric}_se"]).mean()
            found = pd.Series(
                {"value": value, "se": se, "low": value - direct.Z * se, "high": value + direct.Z * se}
            )
        if found["se"] < 1e-12:
            missed = 1 - 0.025 ** (1 / (n * own["bank_draw"].nunique()))
            found[["low", "high"]] = found["value"] - missed, min(found["value"] + missed, 1)
        return found

    assert_marginal_means(
        report, "exposure-means", ["max_exposure", "utilization", "overlap"], conditions, estimate
    )


def test_the_banks_information(report):
    figure = report.charts["information"].draw()
    curves = dict(list(drawn.marks(figure, "curve", "line").groupby("color")))
    whole, best = curves["the whole bank"], curves["its best items"]
    last = report.items[report.items["bank_draw"] == report.items["bank_draw"].max()]
    information = direct.information(last.drop_duplicates("item"), whole["x"].to_numpy())
    np.testing.assert_allclose(whole["y"], information.sum(axis=1))
    np.testing.assert_allclose(best["y"], [sum(sorted(row, reverse=True)[:20]) for row in information])
    assert drawn.marks(figure, "cut", "rule")["x"].tolist() == TEST["cut"]


def test_the_trajectories(report):
    first = f"simulee == 0 and bank_draw == {report.rows['bank_draw'].max()}"
    paths = direct.published(report.folder, "paths").query(first)
    paths = paths.merge(report.items[["condition", "item", "b"]])
    figure = report.charts["trajectories"].draw()
    titles = drawn.panels(figure, "item", "point")
    assert len(titles) == 16
    for title in titles:
        levels = dict(part.split(" = ") for part in title.split(", "))
        wanted = {name: level if name == "selector" else float(level) for name, level in levels.items()}
        path = paths[(paths[list(wanted)] == pd.Series(wanted)).all(axis=1)]
        drawn.assert_shows_test(
            figure, title, path, report.counted.query(first)["theta"].iloc[0], wanted["cut"]
        )


def test_what_the_explorer_is_given(report):
    (shown,) = (
        block.content for one in report.sections for block in one.blocks if isinstance(block, Explorer)
    )
    levels = [
        tuple(factor["levels"][at] for factor, at in zip(shown["factors"], own, strict=True))
        for own in shown["levels"]
    ]
    index = pd.MultiIndex.from_tuples(levels, names=[factor["name"] for factor in shown["factors"]])
    table = pd.DataFrame(shown["values"], index, [column["name"] for column in shown["columns"]])
    expected = report.rows.groupby(index.names)[["mean_length", "error_rate", "pass_rate"]].mean()
    assert_same(table[expected.columns], expected)
    assert {"max_exposure", "kappa", "overlap"} < set(table)
    design = levels.index(next(own for own in levels if own[0] == "elr"))
    rows = report.counted[report.counted["condition"].isin(ids_of(report, design))]
    bins = rows.groupby([direct.bin_middles(rows["theta"]), "bank_draw"])[
        ["mean_length", "error_rate", "pass_rate"]
    ]
    curves = bins.mean()[bins.size() >= 10].groupby(level=0).mean().reset_index()
    np.testing.assert_allclose(shown["curves"][design], curves, atol=5.1e-4)


def ids_of(report, design):
    return set(report.designs.results.summary["condition"].iloc[report.designs.members[design]])


def test_what_was_run(report):
    text = " ".join(block for block in report.by_title["What was run"].blocks if isinstance(block, str))
    for words in (
        f"We simulated {report.rows['condition'].nunique()} conditions",
        f"selector ({report.rows['selector'].nunique()} levels)",
        f"tested {report.counted['simulee'].nunique()} simulees",
        "(seed 7)",
        "held 60 items",
        "a cut of -0.5 or 1,",
        "region of ±0.2 or 0.5",
        "at most 8 or 20 items",
    ):
        assert words in text
    assert "excluded" not in text


def test_the_counts_in_the_notices(report):
    table, forced = report.tables["take-care"], report.counted.groupby(FACTORS)["forced"].mean()
    ((_, designs, worst),) = table[table["caution"].str.startswith("Most tests ended unsettled")].to_numpy()
    assert 0 < (forced > 0.5).sum() < len(forced)
    assert designs == f"{(forced > 0.5).sum()} of {len(forced)}"
    assert worst.endswith(f": {forced.max():.0%} of simulees")


def test_a_figure_that_averages_designs_says_so_itself(report):
    for name, rest in (("length", "delta"), ("theta-length", "delta, max_items"), ("frontier", "")):
        stamp = " ".join(finished(report.charts[name], THETA).get("title", {"text": []})["text"])
        assert stamp == f"No single design: these are means over the levels of {rest}." * bool(rest)


def test_the_findings_say_how_much_each_factor_matters(report):
    (points,), (answer, _, studied) = (report.by_title[title].blocks for title in ("Findings", "The answer"))
    cells = report.rows.groupby(FACTORS)[["mean_length", "error_rate"]].mean()
    assert f"tried {len(cells)} designs" in studied
    assert (
        f"from {cells['mean_length'].min():.1f} to {cells['mean_length'].max():.1f} items" in answer.texts[0]
    )
    means = {name: cells.groupby(name).mean() for name in FACTORS}
    order = sorted(FACTORS, key=lambda name: -np.ptp(means[name]["mean_length"]))
    assert points.texts[0].startswith(f"Of all the factors, {order[0]} matters most for length. ")
    unit = direct.unit(report.rows)
    for name, text in zip(order, points.texts, strict=True):
        sentences = [part for part in text.split(". T") if "matters most" not in part][:2]
        for sentence, (metric, factor) in zip(
            sentences, (("mean_length", 1), ("error_rate", 100)), strict=True
        ):
            by_level = factor * means[name][metric]
            low, high = by_level.idxmin(), by_level.idxmax()
            by_unit = report.rows.pivot_table(metric, unit, name)
            se = factor * direct.sem(by_unit[high] - by_unit[low])
            if unclear := re.search(rf"on {name}: .* is ([\d.]+) .* error of ([\d.]*\d)", sentence):
                assert np.ptp(by_level) < 4 * se
                said, found = unclear.groups(), (np.ptp(by_level), se)
            else:
                assert np.ptp(by_level) > 1.9 * se
                named = [level if isinstance(level, str) else f"{level:g}" for level in (high, low)]
                ends = r"where {} is {} \(([\d.]+).* at {} \(([\d.]+)".format(name, *named)
                said, found = re.search(ends, sentence).groups(), (by_level[high], by_level[low])
            for figure, value in zip(said, found, strict=True):
                assert float(figure) == pytest.approx(value, abs=half_a_digit(figure))


def half_a_digit(text):
    return 0.501 * 10 ** -len(text.partition(".")[2])
