"""Each `_mcse` is the real spread of its column over replicates, to within a fifth."""

import numpy as np
import pandas as pd
import pytest

from tests.studies import run, small

DRAWS = 400  # so that a spread is known to 3.5%
ITEMS = pd.DataFrame(
    {
        "a": np.linspace(1, 2.5, 60),
        "b": np.arange(60) * 7 % 30 / 10 - 1.5,
        "content": list("abcdefghijkl" * 5),
    }
)


def ratios(table, keys):
    """The root mean square of each standard error, over its column's standard deviation."""
    names = [name.removesuffix("_mcse") for name in table.filter(regex="_mcse$").dropna(axis=1)]
    groups = table.groupby(keys)
    spread = groups[names].std()
    errors = groups[[f"{name}_mcse" for name in names]].agg(lambda own: np.sqrt(np.square(own).mean()))
    errors.columns = names
    assert (errors[spread < 1e-12].fillna(0) < 1e-9).all(axis=None)
    return (errors / spread[spread >= 1e-12]).stack().dropna()


@pytest.mark.parametrize(("theta", "columns"), [("normal(0, 1)", 42), ("grid(-1.5, 1.5, 0.5)", 30)])
def test_standard_errors_match_the_spread_between_replicates(theta, columns, tmp_path):
    test = {"selector": "fi-ability", "cut": 0.27, "max_items": 30, "estimator": "mle", "alpha": 0.1}
    test |= {"content": "proportional", "theta_max": 2, "exposure": "randomesque", "group_size": 3}
    study = small(
        keep="summary", simulees={"n": 700, "theta": theta, "attempts": 2, "retake_gain": 0.1}, test=test
    )
    results = run(study | {"bank": {"file": ITEMS, "scaling": 1, "draw": list(range(DRAWS))}}, tmp_path)
    summary = ratios(results.summary, "n")
    assert len(summary) == columns
    exposure = results.exposure
    common = exposure[exposure.groupby("item")["rate"].transform("mean") > 0.05]
    # The highest of several like rates varies less than any one of them, whose error `max_exposure` gives.
    for found in (
        summary.drop(["max_exposure", "max_conditional_exposure"], level=1),
        ratios(common, "item"),
        ratios(results.content, "area"),
    ):
        assert len(found)
        assert found.between(0.8, 1.2).all(), found.round(2).to_string()
