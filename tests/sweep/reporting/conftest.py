import pytest

import sweep
from tests.studies import run, small

ODD_LABELS = {
    "</script><img src=x onerror=alert(1)>": "fi-bound",
    "=1+$\\frac{$": "elr",
    "_é 中 <b>&amp;": "fi-middle",
}
LIMIT = "error_rate<=0.2"
SCALE = {"scale": {"name": "T", "mean": 50, "sd": 10}, "classes": ["negative", "positive"]}


@pytest.fixture(scope="session")
def page_file(tmp_path_factory):
    study = small(name="a & b's", keep="paths", test={"selector": ODD_LABELS, "cut": [0, 1]}, report=SCALE)
    return sweep.report(run(study, tmp_path_factory.mktemp("report")), require=LIMIT)
