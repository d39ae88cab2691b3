"""Every number that `compare`, `choose` and `bank` give, against direct computation."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import sweep
from sweep.metrics.summary import METRICS
from tests.studies import run, small
from tests.sweep import direct
from tests.sweep.analysis.test_choosing import POOL

TEST = {"selector": ["fi-bound", "fi-ability"], "cut": [-0.5, 0.5], "max_items": [4, 10, 30]}
STUDIES = {
    "population": small(simulees={"n": 1000}, test=TEST),
    # One selector without p_wrong puts every answer back on the counts.
    "counted": small(simulees={"n": 1000}, test=TEST | {"selector": [*TEST["selector"], "elr-true"]}),
    "grid": small(simulees={"n": 1000, "theta": "grid(-1.5, 1.5, 0.5)"}, test=TEST),
    "draws": small(simulees={"n": 400}, bank={"draw": [1, 2, 3]}, test=TEST),
}
OUTCOMES = {"length": "mean_length", "error": "error_rate", "pass_rate": "pass_rate"}


class Study:
    def __init__(self, kind, folder):
        self.kind, self.results = kind, run(STUDIES[kind], folder)
        self.rows, self.counted = (
            rows.query("selector != 'elr-true'")
            for rows in (direct.as_answered(self.results), direct.simulees(folder))
        )
        self.has_twins = kind in ("population", "draws")
        self.unit = direct.unit(self.rows)
        # A row per independent unit, and a column per outcome and design.
        self.wide = self.rows.pivot_table(list(OUTCOMES.values()), self.unit, list(TEST))
        self.quantile = 4.30265273 if kind == "draws" else direct.Z  # t with 2 degrees of freedom
        self.to_settle = "draws_to_settle" if kind == "draws" else "n_to_settle"

    def compare(self, **options):
        table = sweep.compare(self.results, "selector=fi-bound", **options).table
        return table.query("selector == 'fi-ability'")

    def se(self, values):
        """On a grid, it comes from the pooled variance within the points."""
        if self.kind != "grid":
            return direct.sem(values)
        theta = self.rows.groupby("simulee")["theta"].first()
        within = ((values - values.groupby(theta).transform("mean")) ** 2).sum() / (
            len(values) - theta.nunique()
        )
        return math.sqrt(within / len(values))

    def curve(self, selector, cut):
        """Each unit's results along max_items, and the error rates' own standard errors."""
        own = direct.published(self.results.folder, "summary").query("selector == @selector and cut == @cut")
        column = "expected_error_rate_mcse" if self.has_twins else "error_rate_mcse"
        values = self.wide.xs((selector, cut), axis=1, level=("selector", "cut"))
        return values, own.groupby("max_items")[column].mean().to_numpy() / own["bank_draw"].nunique() ** 0.5

    def assert_difference(self, row, name, value, values):
        se = self.se(values)
        found = [row[f"{name}_{part}"] for part in ("difference", "se", "low", "high")]
        width = self.quantile * se
        if se < 1e-12:  # any simulee that was missed could differ by a whole test, or by a decision
            reach = int(row["max_items"]) if name == "length" else 1
            width = reach * (1 - 0.025 ** (1 / self.counted.groupby(["bank_draw", "simulee"]).ngroups))
        assert found == pytest.approx([value, se, value - width, value + width], rel=1e-5)


@pytest.fixture(scope="module", params=STUDIES)
def study(request, tmp_path_factory):
    return Study(request.param, tmp_path_factory.mktemp("answers"))


def test_compare(study):
    table = study.compare()
    assert table["pairs"].tolist() == [6, *[1] * 6]
    for _, row in table.iterrows():
        for name, metric in OUTCOMES.items():
            base, other = (
                study.wide[metric, selector].mean(axis=1)
                if row["scope"] == "overall"
                else study.wide[metric, selector, float(row["cut"]), int(row["max_items"])]
                for selector in TEST["selector"]
            )
            assert row[f"baseline_{name}"] == pytest.approx(base.mean())
            study.assert_difference(row, name, (other - base).mean(), other - base)


def test_any_column_is_compared_with_a_paired_error(study):
    """The counted ones against a jackknife, which needs no column's derivatives."""
    unpaired = ("at_bound_rate", "discordant_rate", "csem", "utilization", "overlap")
    names = [name for name in METRICS if name not in unpaired and not name.startswith("max_")]
    names = [name for name in names if study.results.summary[name].notna().all()]
    table = study.compare(metric=names)
    row = table.query("cut == '0.5' and max_items == '10'").iloc[0]
    summary = study.results.summary.query("cut == 0.5 and max_items == 10")
    rows, twins = (own.query("cut == 0.5 and max_items == 10") for own in (study.counted, study.rows))
    base, other = (columns_without_each(rows[rows["selector"] == name], study) for name in TEST["selector"])
    for name in names:
        own = f"expected_{name}" if f"expected_{name}" in names else name
        means, short = (
            summary.groupby("selector")[own].mean(),
            {"mean_length": "length", "error_rate": "error"},
        )
        difference, se = (row[f"{short.get(name, name)}_{part}"] for part in ("difference", "se"))
        assert difference == pytest.approx(means["fi-ability"] - means["fi-bound"], abs=1e-7), name
        if own.startswith("expected_"):
            wide = twins.pivot_table(own.removeprefix("expected_"), study.unit, "selector")
            assert se == pytest.approx(study.se(wide["fi-ability"] - wide["fi-bound"])), name
            continue
        left_out = (other - base)[own]
        # A jackknife differs from the delta method by terms of the order of 1 / n.
        assert se == pytest.approx(study.se(left_out * (len(left_out) - 1)), rel=0.02, abs=1e-9), name


def columns_without_each(rows, study):
    """The counted columns of one design, with each unit left out in turn."""
    error, passed, master = rows["theta_hat"] - rows["theta"], rows["pass_rate"], rows["true_class"]
    terms = rows[["length", "forced"]].assign(
        length2=rows["length"] ** 2, error=error, error2=error**2, passed=passed, master=master
    )
    x, y, se = rows["theta"], rows["theta_hat"], rows["theta_se"]
    terms = terms.assign(x=x, y=y, xx=x * x, yy=y * y, xy=x * y, se=se, covered=error.abs() <= 1.96 * se)
    terms = terms.assign(both=passed * master).astype(float)
    by_unit = terms.groupby(rows[direct.unit(rows)]).mean()
    m = by_unit if study.kind == "draws" else (by_unit.sum() - by_unit) / (len(by_unit) - 1)
    n, fp, fn = len(rows) / (3 if study.kind == "draws" else 1), m.passed - m.both, m.master - m.both
    chance = m.passed * m.master + (1 - m.passed) * (1 - m.master)
    columns = pd.DataFrame(
        {
            "mean_length": m.length,
            "sd_length": np.sqrt((m.length2 - m.length**2) * n / (n - 1)),
            "error_rate": fp + fn,
            "false_positive_share": fp,
            "false_negative_share": fn,
            "false_pass_rate": fp / (1 - m.master),
            "false_fail_rate": fn / m.master,
            "base_rate": m.master,
            "pass_rate": m.passed,
            "sensitivity": m.both / m.master,
            "specificity": 1 - fp / (1 - m.master),
            "ppv": m.both / m.passed,
            "npv": 1 - fn / (1 - m.passed),
            "kappa": (1 - fp - fn - chance) / (1 - chance),
            "forced_rate": m.forced,
            "loss_100": m.length + 100 * (fp + fn),
            "loss_500": m.length + 500 * (fp + fn),
            "bias": m.error,
            "rmse": np.sqrt(m.error2),
            "reliability": (m.xy - m.x * m.y) ** 2 / (m.xx - m.x**2) / (m.yy - m.y**2),
            "mean_se": m.se,
            "coverage": m.covered,
        }
    )
    # A draw's own result needs no jackknife; the division undoes the caller's scaling.
    return columns / (len(columns) - 1) if study.kind == "draws" else columns


def test_the_paired_errors_of_the_twins_are_their_real_spread(tmp_path):
    """Draws of a bank from a file differ only in their simulees, as seeds do."""
    draws, test = 100, TEST | {"cut": 0.5, "max_items": 10}
    # With fewer simulees, the errors hold an allowance for rare tests, and are larger than the spread.
    study = small(keep="summary", simulees={"n": 4000}, test=test) | {"bank": POOL}
    summary = run(study, tmp_path, set={"bank.draw": list(range(1, draws + 1))}).summary
    names = list(summary.filter(regex="^expected_.*(?<!_mcse)$"))
    wide = summary.pivot(index="selector", columns="bank_draw", values=names)
    real = (wide.loc["fi-ability"] - wide.loc["fi-bound"]).groupby(level=0).std()
    tables = [
        sweep.compare(run(study, tmp_path, set={"bank.draw": draw}), "selector=fi-bound", metric=names).table
        for draw in (1, 2, 3, 4)
    ]
    assert len(names) == 11
    # The log of a standard deviation has a variance of 1 / (2 df), and each stated error has 62.
    error = math.sqrt(1 / (2 * (draws - 1)) + 1 / (2 * 62 * len(tables)))
    for name in names:
        stated = math.sqrt(np.mean([table[f"{name}_se"][0] ** 2 for table in tables]))
        assert abs(math.log(stated / real[name])) < 3 * error, (name, stated / real[name])


def test_counts_are_compared_unpaired_without_simulee_rows(tmp_path):
    results = run(STUDIES["grid"] | {"keep": "summary"}, tmp_path)
    table = sweep.compare(results, "selector=fi-bound").table
    wide = direct.published(tmp_path, "summary").set_index(list(TEST))
    for name, metric in OUTCOMES.items():
        base, other = (wide.loc[selector] for selector in TEST["selector"])
        errors = np.hypot(base[f"{metric}_mcse"], other[f"{metric}_mcse"])
        expected = pd.DataFrame({f"{name}_difference": other[metric] - base[metric], f"{name}_se": errors})
        direct.assert_same(table[1:].set_index(["cut", "max_items"])[expected.columns], expected)
        assert table.loc[0, expected.columns].tolist() == pytest.approx(expected.mean().tolist())


def read_off(curve, error_mcse, target, by_unit=0):
    """A curve's length at an error rate, as the manual defines it, and each unit's part in it.

    `by_unit` holds each unit's part in the target, if that is itself an estimate.
    """
    lengths, errors = (curve[name].mean().to_numpy() for name in ("mean_length", "error_rate"))
    assert (np.diff(errors) < 0).all()
    t, first = np.log(lengths), (errors > target).sum() - 1
    width = max(0.35, t[first + 1] - t[first])
    noise = (error_mcse / errors)[first : first + 2].mean() / 2

    def fit(values, at):
        """The height and slope at `at` of a weighted parabola, with a penalty on its bend."""
        roots = np.exp(-(((t - at) / width) ** 2) / 4)
        design = np.vstack([roots[:, None] * np.vander(t - at, 3, increasing=True), [0, 0, noise / 0.3]])
        return np.linalg.lstsq(design, np.append(roots * values, 0), rcond=None)[0][:2]

    at = optimize.brentq(lambda at: fit(np.log(errors), at)[0] - np.log(target), t[0] - 0.1, t[-1] + 0.1)
    weights = np.array([fit(one, at)[0] for one in np.eye(len(t))])
    by_error = (by_unit / target - curve["error_rate"] / errors @ weights) / fit(np.log(errors), at)[1]
    return np.exp(at), np.exp(at) * (curve["mean_length"] / lengths @ weights + by_error)


def test_compare_at_equal_accuracy(study):
    errors = study.wide["error_rate"].mean().groupby(["selector", "cut"])
    target = round(0.7 * errors.min().max() + 0.3 * errors.max().min(), 5)
    table = study.compare(at=f"error_rate={target}", along="max_items")
    assert table["pairs"].tolist() == [2, 1, 1]
    for _, row in table.iterrows():
        cuts, sides = TEST["cut"] if row["scope"] == "overall" else [float(row["cut"])], []
        for selector, name in zip(TEST["selector"], ("baseline_length", "length_at"), strict=True):
            curves = (study.curve(selector, cut) for cut in cuts)
            readings = [read_off(*curve, target) for curve in curves]
            value, parts = (sum(part) / len(cuts) for part in zip(*readings, strict=True))
            assert (row[name], row[f"{name}_se"]) == pytest.approx((value, study.se(parts)), rel=1e-5)
            sides.append((value, parts))
        (base, base_parts), (other, other_parts) = sides
        study.assert_difference(row, "length", other - base, other_parts - base_parts)


def test_the_error_of_the_baselines_own_value_counts(study):
    table = study.compare(at="error_rate=baseline", along="max_items")
    row, errors = (
        table.query("cut == '0.5' and max_items == '10'").iloc[0],
        study.wide["error_rate", "fi-bound", 0.5, 10],
    )
    value, parts = read_off(*study.curve("fi-ability", 0.5), errors.mean(), errors)
    assert (row["length_at"], row["length_at_se"]) == pytest.approx((value, study.se(parts)), rel=1e-5)


def test_a_curve_out_of_reach_gives_its_range(study):
    table = study.compare(at="error_rate=0.9", along="max_items")
    errors = study.wide["error_rate", "fi-ability", 0.5].mean()
    assert table["out_of_reach"].iloc[-1] == f"its errors span {errors.min():.4f} to {errors.max():.4f}"


def test_choose_lists_those_that_meet_the_limit_with_their_results(study):
    table = sweep.choose(study.results, ["mean_length<=10"]).table
    for cut, rows in study.rows.groupby("cut"):
        shown, is_master = table[table["within"] == f"cut = {cut}"], study.counted["theta"] >= cut
        lengths = rows.groupby(["selector", "max_items"])["mean_length"].mean().sort_values()
        assert shown["mean_length"].tolist() == pytest.approx(lengths[lengths <= 10].tolist())
        assert shown["rank"].tolist() == [1, 2, 3, 4]
        for _, row in shown.iterrows():
            own = rows[(rows["selector"] == row["selector"]) & (rows["max_items"] == int(row["max_items"]))]
            if not study.has_twins:
                own = own.assign(
                    false_pass_rate=own["pass_rate"].where(own["theta"] < cut),
                    false_fail_rate=1 - own["pass_rate"].where(own["theta"] >= cut),
                )
            for name in (*OUTCOMES.values(), "false_pass_rate", "false_fail_rate"):
                values = own[name]
                by_unit = values.groupby(own[study.unit]).mean()
                assert row[name] == pytest.approx(by_unit.mean()), name
                # A share's delta method counts degrees of freedom over all simulees, not over its own.
                error = own_error(study, by_unit, None if name == "mean_length" else cut)
                assert row[f"{name}_se"] == pytest.approx(error, rel=0.002), name
            masters = NormalDist().cdf(-cut) if study.has_twins else is_master.mean()
            assert row["no_test_error_rate"] == pytest.approx(min(masters, 1 - masters))


def test_the_nearest_designs_miss_their_limits_by_the_least_relative_to_the_bounds(study):
    table = sweep.choose(study.results, ["mean_length<=3", "error_rate<=0.005"]).table
    means = study.wide.mean().xs(0.5, level="cut")
    shortfall = (means["mean_length"] / 3 - 1) + (means["error_rate"] / 0.005 - 1)
    shown = table[table["within"] == "cut = 0.5"]
    assert shown["mean_length"].tolist() == pytest.approx(
        means["mean_length"][shortfall.nsmallest(3).index].tolist()
    )


def own_error(study, values, cut=None):
    """Of one design. On a grid, each point has its own variance."""
    if study.has_twins:
        return direct.sem(values)
    theta = study.rows.groupby("simulee")["theta"].first()
    if study.kind != "grid":
        # By the delta method, a share of some simulees has the error of this mean over all.
        return direct.binned_sem((values - values.mean()).fillna(0) / values.notna().mean(), theta, cut)
    points = values.dropna().groupby(theta)
    return math.sqrt((points.var() * points.size()).sum()) / values.count()


def assert_rounded_up(shown, needed):
    """To two significant digits."""
    step = 10 ** max(0, len(str(int(needed))) - 2)
    assert shown - step < needed <= shown


def test_what_would_settle_a_limit(study):
    lengths = study.wide["mean_length"].xs(0.5, axis=1, level="cut")
    longest = lengths[lengths.mean().idxmax()]
    se = own_error(study, longest)
    table = sweep.choose(study.results, [f"mean_length>={longest.mean() - se / 100}"]).table
    row = table[table["within"] == "cut = 0.5"].iloc[0]
    assert row["doubt"] == "mean_length"
    units = 3 if study.kind == "draws" else 1000
    assert_rounded_up(row[study.to_settle], units * (100 * study.quantile) ** 2)


def test_what_would_settle_a_lead(tmp_path):
    test = {"selector": "elr", "theta_max": [6, 6.5]}
    results = run(small(simulees={"responses": "independent"}, test=test), tmp_path)
    table = sweep.choose(results).table
    wide = direct.twins(results).pivot(index="group", columns="theta_max", values="mean_length")
    gaps = wide[6] - wide[6.5]
    assert table["doubt"].tolist() == ["leads", "trails"]
    for shown in table["n_to_settle"]:
        assert_rounded_up(shown, 300 * (direct.Z * direct.sem(gaps) / gaps.mean()) ** 2)


def test_the_information_that_bank_prints():
    items = pd.DataFrame({"a": [0.8, 1.2, 2.0], "b": [-1, 0.3, 1], "c": [0.1, 0.2, 0.25]})
    lines = str(sweep.read_bank(items, scaling=1.7)).split("information      SE\n")[1].splitlines()
    theta = np.arange(-8, 9) / 2
    totals = direct.information(items.assign(a=1.7 * items["a"]), theta).sum(axis=1)
    expected = [
        [f"{at:.1f}", f"{total:.1f}", f"{total**-0.5:.2f}"] for at, total in zip(theta, totals, strict=True)
    ]
    assert [line.split()[:3] for line in lines] == expected
