"""The published tables, against direct computation from the simulees' rows."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cct
import sweep
from tests.studies import assert_same_tables, command, run, small, tables
from tests.sweep.direct import binned_sem

MIXED = small(
    keep="paths",
    bank={"model": ["3pl", "grm"]},
    test={"exposure": ["none", "sympson-hetter", "randomesque"], "estimator": "mle", "exposure_cap": 0.5},
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run(MIXED, tmp_path_factory.mktemp("mixed")).folder


def by_condition(folder):
    published = tables(folder)
    for id in published["summary"]["condition"]:
        yield {name: table[table["condition"] == id] for name, table in published.items()}


def test_summary_follows_from_the_simulees(folder):
    for one in by_condition(folder):
        summary, rows = one["summary"].iloc[0], one["simulees"]
        master, passed = rows["true_class"] == 1, rows["decision"] == 1
        wrong, error = master != passed, rows["theta_hat"] - rows["theta"]
        assert (master == (rows["theta"] >= 0.2)).all()
        means = {
            "mean_length": rows["length"],
            "error_rate": wrong,
            "false_positive_share": passed & ~master,
            "false_negative_share": master & ~passed,
            "base_rate": master,
            "pass_rate": passed,
            "forced_rate": rows["forced"],
            "loss_500": rows["length"] + 500 * wrong,
            "bias": error,
            "at_bound_rate": rows["theta_hat"].abs() == 6,
        }
        for name, values in means.items():
            assert summary[name] == pytest.approx(values.mean(), abs=1e-7), name
            cut = None if name in ("mean_length", "forced_rate", "loss_500", "bias", "at_bound_rate") else 0.2
            assert summary[f"{name}_mcse"] == pytest.approx(
                binned_sem(values, rows["theta"], cut), abs=1e-7
            ), name
        # The twins are no means of the rows. They are sharper, and differ from these within these errors.
        false_passes, false_fails = rows["p_wrong"] * passed, rows["p_wrong"] * ~passed
        below, above = stats.norm.cdf(0.2), stats.norm.sf(0.2)
        plain = {
            "mean_length": rows["length"],
            "error_rate": rows["p_wrong"],
            "false_positive_share": false_passes,
            "false_negative_share": false_fails,
        }
        for name, values in plain.items():
            se = binned_sem(values, rows["theta"])
            assert abs(summary[f"expected_{name}"] - values.mean()) <= 4 * se, name
            assert summary[f"expected_{name}_mcse"] <= se, name
        length, total, passes, fails = (summary[f"expected_{name}"] for name in plain)
        derived = {
            "error_rate": passes + fails,
            "false_pass_rate": passes / below,
            "false_fail_rate": fails / above,
            "pass_rate": above + passes - fails,
            "sensitivity": 1 - fails / above,
            "specificity": 1 - passes / below,
            "loss_100": length + 100 * total,
            "loss_500": length + 500 * total,
        }
        assert {name: summary[f"expected_{name}"] for name in derived} == pytest.approx(derived, abs=1e-7)
        for name, share, base in (
            ("false_pass_rate", "false_positive_share", below),
            ("false_fail_rate", "false_negative_share", above),
        ):
            assert summary[f"expected_{name}_mcse"] == pytest.approx(summary[f"expected_{share}_mcse"] / base)
        squares, sd = (rows["length"] - rows["length"].mean()) ** 2, rows["length"].std()
        assert summary["sd_length_mcse"] == pytest.approx(binned_sem(squares, rows["theta"]) / (2 * sd))
        chance = master.mean() * passed.mean() + (~master).mean() * (~passed).mean()
        others = {
            "sd_length": rows["length"].std(),
            "sensitivity": passed[master].mean(),
            "specificity": (~passed)[~master].mean(),
            "ppv": master[passed].mean(),
            "npv": (~master)[~passed].mean(),
            "kappa": (1 - wrong.mean() - chance) / (1 - chance),
            "rmse": (error**2).mean() ** 0.5,
        }
        assert summary[list(others)].to_dict() == pytest.approx(others, abs=1e-7)


def test_counts_follow_from_the_rows(folder):
    for one in by_condition(folder):
        rows, paths, exposure = one["simulees"], one["paths"], one["exposure"]
        assert (
            one["lengths"].set_index("length")["count"].to_dict() == rows["length"].value_counts().to_dict()
        )
        confusion = one["confusion"].query("count > 0").set_index(["true_class", "decision"])["count"]
        assert confusion.to_dict() == rows.value_counts(["true_class", "decision"]).to_dict()
        assert (
            exposure.query("count > 0").set_index("item")["count"].to_dict()
            == paths["item"].value_counts().to_dict()
        )
        for item in exposure.nlargest(8, "count").itertuples():
            saw = rows["simulee"].isin(paths["simulee"][paths["item"] == item.item])
            assert item.rate_mcse == pytest.approx(binned_sem(saw, rows["theta"]))
        for bin in one["exposure_histogram"].itertuples():
            rate = exposure["rate"]
            inside = (rate > 0) & (rate >= bin.rate_low) & ((rate < bin.rate_high) | (bin.bin == 10))
            assert bin.items == (inside if bin.bin else rate == 0).sum()
        for bin in one["conditional"].itertuples():
            inside = rows[(rows["theta"] >= bin.theta_low) & (rows["theta"] < bin.theta_high)]
            assert bin.n == len(inside)
            if bin.n:
                seen = paths[paths["simulee"].isin(inside["simulee"])]["item"].value_counts()
                expected = (inside["length"].mean(), inside["decision"].mean(), seen.max() / bin.n)
                assert (bin.mean_length, bin.pass_rate, bin.max_exposure) == pytest.approx(expected)


def test_overlap_is_the_items_that_two_simulees_share(folder):
    one = next(by_condition(folder))
    seen = one["paths"].groupby("simulee")["item"].agg(set)
    shared = np.mean([len(first & second) for first, second in combinations(seen, 2)])
    assert one["summary"]["overlap"].item() == pytest.approx(shared / one["simulees"]["length"].mean())


READERS = {
    "pyarrow.dataset": lambda ds, path: ds.dataset(path, partitioning="hive").to_table(),
    "polars": lambda pl, path: pl.read_parquet(path),
    "duckdb": lambda duckdb, path: duckdb.sql(f"select * from '{path}/*/*.parquet'"),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_opens_every_table(folder, reader):
    library = pytest.importorskip(reader)
    for name, table in tables(folder).items():
        assert READERS[reader](library, folder / name).shape == table.shape


@pytest.mark.parametrize(("workers", "chunk_size"), [(1, 97), (2, 41)])
def test_tables_do_not_depend_on_workers_or_chunks(folder, workers, chunk_size, tmp_path):
    run(MIXED, tmp_path, workers=workers, chunk_size=chunk_size)
    assert_same_tables(tmp_path, folder)


def test_a_condition_does_not_depend_on_the_rest_of_its_study_or_on_keep(folder, tmp_path):
    alone = run(small(test={"selector": "fi-bound", "estimator": "mle"}, simulees={"n": 120}), tmp_path)
    rows = pd.read_parquet(folder / "simulees", filters=[("condition", "in", alone.summary["condition"])])
    pd.testing.assert_frame_equal(
        alone.arrow("simulees").to_pandas(), rows.drop(columns="part")[:120], check_exact=True
    )


def test_common_responses_are_shared_and_independent_ones_are_not(tmp_path):
    for responses in ("common", "independent"):
        paths = run(small(keep="paths", simulees={"responses": responses}), tmp_path / responses).arrow(
            "paths"
        )
        kinds = paths.to_pandas().groupby(["simulee", "item"])["response"].nunique()
        assert kinds.max() == (1 if responses == "common" else 2)


def test_one_condition_in_memory_equals_the_studys(tmp_path):
    results = run(small(test={"selector": "elr"}), tmp_path)
    bank = results.bank(results.summary["condition"].item())
    outcomes = cct.simulate(bank, 300, seed=7, selector="elr", cut=0.2, delta=0.3, max_items=15)
    assert outcomes.theta_hat.tolist() == results.arrow("simulees")["theta_hat"].to_pylist()


def test_the_command_ends_with_results_and_their_place(tmp_path):
    done = command("run", "nydick-trajectories", "--set", "bank.size=400", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "150.00" in done.stdout
    place = Path("results", "nydick-trajectories")
    assert f"The tables under {place} hold 16 of 16 conditions" in done.stdout
    assert len(pd.read_parquet(tmp_path / "results/nydick-trajectories/paths")) == 16 * 150


def test_p_wrong_and_the_expected_columns_are_null_together(tmp_path):
    results = run(
        small(simulees={"theta": ["normal(0, 1)", "grid(-1, 1, 1)"]}, test={"selector": "elr"}), tmp_path
    )
    assert results.arrow("simulees")["p_wrong"].null_count == 300
    assert results.summary.filter(like="expected_").isna().mean(axis=1).tolist() == [0, 1]
    assert "All results here are counted" in str(sweep.choose(results))
    assert "the expected_ columns" in str(sweep.choose(run(small(), tmp_path / "drawn")))


@pytest.mark.parametrize(
    ("theta", "n"), [("normal(0, 1)", 30_000), ("normal(0, 1)", 1500), ("grid(-1, 1, 0.5)", 600)]
)
def test_max_conditional_exposure_is_the_highest_rate_in_a_band_of_theta(theta, n, out):
    test = {"selector": "fi-ability", "exposure": "randomesque", "group_size": 8, "max_items": 3}
    results = run(small(simulees={"n": n, "theta": theta}, test=test, keep="paths"), out)
    simulees, bands, size = results.simulees, [], 0
    for low, count in results.conditional[["theta_low", "n"]].to_numpy():
        bands += [low] * (not size)
        size = (size + count) * (size + count < max(100, n / 100))
    # Those left over at the top join the last whole band.
    is_short = (simulees["theta"] >= bands[-1]).sum() < max(100, n / 100)
    band = np.searchsorted(bands[: len(bands) - is_short], simulees["theta"], side="right")
    paths = results.paths.assign(band=lambda rows: band[rows["simulee"]])
    seen = paths.groupby("band")["item"].agg(lambda items: items.value_counts().max())
    rates = seen / np.bincount(band)[seen.index]
    summary = results.summary.iloc[0]
    assert summary["max_exposure"] < summary["max_conditional_exposure"] == pytest.approx(rates.max())
    error = np.sqrt(rates.max() * (1 - rates.max()) / ((band == rates.idxmax()).sum() - 1))
    assert summary["max_conditional_exposure_mcse"] == pytest.approx(error)


def test_cap_met_speaks_of_every_band_under_a_conditional_cap(out):
    test = {"selector": "fi-bound", "max_items": 5, "stop": "fixed", "exposure": "conditional-sympson-hetter"}
    study = small(simulees={"n": 20_000, "theta": "uniform(-1, 1)"}, test=test | {"exposure_cap": 0.4})
    study["factor"] = {
        "fit": {
            "own": {},
            "elsewhere": {"test.selector": "fi-ability", "test.calibration_theta": "uniform(-0.2, 0.2)"},
        }
    }
    results = run(study, out)
    assert results.summary["cap_met"].tolist() == [True, False]
    assert results.summary["max_conditional_exposure"][0] == pytest.approx(0.42, abs=0.025)
    assert sweep.choose(results, ["max_conditional_exposure<=0.4"]).table["meets"].sum() == 1
