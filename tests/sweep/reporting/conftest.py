import shutil

import pytest

import sweep
from tests.studies import run, small

PHONE, LAPTOP, A4 = 390, 1280, 718  # widths in pixels; that of paper is within margins of a centimetre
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


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    """Opens a copy of a page with nothing beside it, and in the end finds that nothing went wrong."""
    trouble = []

    def opened(file, is_folded=False):
        page = browser.new_page(offline=True, viewport={"width": LAPTOP, "height": 800})
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda cause: trouble.append(cause))
        page.goto(shutil.copy(file, tmp_path_factory.mktemp("sent") / "page.html").as_uri())
        page.locator(".section").evaluate_all(
            "(all, open) => all.forEach(one => one.open = open)", not is_folded
        )
        return page

    yield opened
    assert not trouble
