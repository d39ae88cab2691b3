"""Results change only together with their version.

To record a new version's file: python -m tests.test_golden
"""

import json
import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest

from cct.simulation.condition import RESULTS_VERSION
from tests.studies import run, small

GOLDEN = Path(__file__).parent / f"fixtures/golden-{RESULTS_VERSION}.json"
NYDICKS = ["fi-bound", "fi-ability", "fi-middle", "kl-bound", "kl-estimated", "elr"]
HYBRIDS = ["fi-ability-hybrid", "kl-estimated-hybrid"]
ITEMS = pd.DataFrame(
    [
        {
            "id": f"q{row}",
            "a": 1 + row % 7 / 5,
            "b": row % 13 / 3 - 2,
            "c": row % 3 / 10,
            "content": "xyzx"[row % 4],
        }
        for row in range(60)
    ]
)
ANSWERS = pd.DataFrame(
    [
        [math.nan if (i + j) % 11 == 0 else int(i * (j + 3) % 17 > 7) for j in range(60)]
        for i in range(1, 101)
    ],
    columns=ITEMS["id"],
)
FROM_FILE = {"bank": {"file": ITEMS, "scaling": 1}}
STUDIES = [
    small(
        bank={"model": ["4pl", "gpcm", "grm"]},
        test={"selector": NYDICKS + HYBRIDS, "estimator": ["eap", "mle"]},
    ),
    small(
        bank={"sample": 40},
        simulees={"responses": "independent"},
        test={"exposure": ["randomesque", "randomesque-discard", "sympson-hetter"], "exposure_cap": 0.5},
    ),
    small(
        test={
            "selector": ["posterior-elr", "elr-true", "random"],
            "estimator": ["map", "wle"],
            "stop": ["glr", "ci"],
        }
    ),
    small(test={"cut": "none", "cuts": [-1, 1], "curtail": [0.9, 1], "exposure": ["none", "progressive"]}),
    small(test={"stop": ["se", "fixed"], "target_se": 0.55, "estimator": ["eap", "mle", "map", "wle"]}),
    small(
        simulees={"theta": ["grid(-2, 2, 1)", "uniform(-1, 3)"]},
        test={"prior": ["uniform(-3, 3)", "normal(0, 0.1)"]},
    ),
    small(
        test={"selector": "elr"},
        reality={"b_error": [0, 0.3], "careless": [0, 0.1], "leak_share": [0, 0.2], "calibration_n": 200},
    ),
    small(test={"content": ["proportional", "x=0.2, y=0.3, z=0.5"], "exposure": ["none", "randomesque"]})
    | FROM_FILE,
    small(test={"estimator": ["eap", "mle"]}) | FROM_FILE | {"simulees": {"file": ANSWERS}},
]


def totals(folder):
    """By condition: items given and passes, and then the sums of the estimates, information and p_wrong."""
    rows = pd.concat(run(study, folder).arrow("simulees").to_pandas() for study in STUDIES)
    # Weighted by the simulee's number, so that changes in two simulees do not cancel.
    weights = 1 + rows["simulee"] % 7
    terms = rows[["length", "decision", "theta_hat"]].assign(information=np.log1p(rows["theta_se"] ** -2))
    terms["p_wrong"] = rows["p_wrong"].fillna(0) / 100  # its table has single precision
    sums = terms.mul(weights, axis=0).groupby(rows["condition"]).sum()
    return {id: [int(length), int(passes), *rest] for id, length, passes, *rest in sums.round(7).itertuples()}


def test_results_are_those_of_their_version(tmp_path):
    """If a change is meant to alter results, raise RESULTS_VERSION and record its own golden file."""
    golden, found = json.loads(GOLDEN.read_text("utf-8")), totals(tmp_path)
    assert found.keys() == golden.keys()
    for condition, expected in golden.items():
        # Another processor's last bits move the sums of estimates a little, and the counts not at all.
        assert found[condition] == pytest.approx(expected, rel=0, abs=1e-5), condition


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        lines = [f' "{id}": {json.dumps(sums)}' for id, sums in totals(Path(scratch)).items()]
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
