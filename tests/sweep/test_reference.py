"""The pages that are written from declarations are current; `make docs` writes them."""

import re

from sweep.metrics.tables import TABLES
from sweep.reference import settings_page, with_columns
from tests.studies import ROOT


def test_the_page_of_settings_is_current():
    assert (ROOT / "docs/reference/settings.md").read_text("utf-8") == settings_page()


def test_the_page_of_tables_is_current():
    page = (ROOT / "docs/reference/tables.md").read_text("utf-8")
    assert re.findall(r"<!-- columns of (\w+)", page) == list(TABLES)
    assert with_columns(page) == page
    assert with_columns(page.replace("`kappa`", "`k`")) == page
