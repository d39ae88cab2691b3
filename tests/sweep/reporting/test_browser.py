"""The pages in a real browser: offline, sent alone, on a phone and on paper."""

from itertools import combinations

import pandas as pd
import pytest

import sweep
from sweep.papers.claims import FAILS, HOLDS
from tests.studies import run
from tests.sweep.reporting.conftest import A4, LAPTOP, LIMIT, ODD_LABELS, PHONE


@pytest.fixture(scope="module")
def study_page(opened, page_file):
    return opened(page_file)


@pytest.fixture
def page(study_page):
    """With no level chosen, and no limit."""
    study_page.evaluate("""() => {
        for (const box of document.querySelectorAll("#controls input")) box.value = "";
        for (const levels of document.querySelectorAll("#controls select")) levels.selectedIndex = 0;
        document.getElementById("controls").dispatchEvent(new Event("input"));
    }""")
    return study_page


@pytest.fixture(scope="module")
def summary(page_file):
    summary = sweep.load(page_file.parents[1]).summary
    return summary.assign(name=summary["selector_label"] + " · " + summary["cut"].map("{:g}".format))


@pytest.fixture(scope="module")
def paper_page(opened, tmp_path_factory):
    """It has the widest tables, and a claim that fails."""
    changes = {"simulees.n": 30, "bank.size": 750, "bank.b": "uniform(-4, 4)", "bank.c": 0, "test.cut": 0}
    studies = {"nydick": changes, "lau-wang": {"simulees.n": 30, "test.exposure": "randomesque-discard"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sweep.reporting.images._images", lambda job: {})
        patch.setattr("sweep.reporting.images.usable_cores", lambda: 1)
        patch.setattr("sweep.papers.claims.verdict_of", lambda margins: HOLDS if margins[0] >= 0 else FAILS)
        return {
            name: opened(
                sweep.report(run(name, tmp_path_factory.mktemp(name), set=own), require="mean_length<99")
            )
            for name, own in studies.items()
        }


def fit(page, width):
    """Waits until every figure is drawn for this width."""
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_function("() => document.body.dataset.drawnAt == document.body.clientWidth")


def boxes(page, selector):
    found = page.locator(selector).evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
    return pd.DataFrame(found)


def names(page):
    return page.locator("#designs tbody th").all_text_contents()


def assert_sorted_into(page, expected):
    """The table sorts itself a moment after the click."""
    page.locator("#designs tbody tr:first-child th", has_text=expected[0]).wait_for()
    assert names(page) == expected


def limit(page, column):
    return page.get_by_label(f"Limit on {column}", exact=True)


def test_it_lists_sorts_and_filters_and_labels_stay_text(page, summary):
    assert page.title() == "a & b's"
    fit(page, LAPTOP)
    assert (
        page.locator("[data-figure=frontier] .role-legend-label").all_text_contents()[1:]
        == list(ODD_LABELS)[1:]
    )
    by_length = summary.sort_values("expected_mean_length", kind="stable")["name"].tolist()
    assert names(page) == by_length
    assert page.locator("#frontier .role-legend-label").all_text_contents()[1:] == list(ODD_LABELS)[1:]
    page.get_by_role("button", name="error_rate", exact=True).click()
    assert_sorted_into(page, summary.sort_values("expected_error_rate", kind="stable")["name"].tolist())
    page.get_by_role("button", name="mean_length", exact=True).click()
    assert_sorted_into(page, by_length)
    page.get_by_label("Level of cut").select_option("1")
    assert names(page) == [name for name in by_length if name.endswith(" · 1")]


@pytest.mark.parametrize(
    "typed", ["<{:.4f}", "<{:.2%}", "≤ {:.2%}", "<0,{digits}", "{:.4f}", ">0 <{:.4f}", "<={:e}"]
)
def test_a_limit_is_read_as_people_type_it(page, summary, typed):
    errors = summary.set_index("name")["expected_error_rate"]
    bound = errors.median()
    limit(page, "error_rate").fill(typed.format(bound, digits=f"{bound:.4f}"[2:]))
    assert set(names(page)) == set(errors.index[errors < bound])
    assert page.locator("#count").text_content() == "Designs that match: 3 of 6."
    line = page.locator("#frontier .mark-rule.role-mark line").last
    page.wait_for_function("() => document.querySelectorAll('#frontier .meeting_marks path').length == 3")
    assert float(line.evaluate("line => line.__data__.datum.at")) == pytest.approx(bound, abs=1e-4)


@pytest.mark.parametrize(
    ("column", "typed", "words"),
    [
        ("error_rate", "<8", "add a % sign"),
        ("error_rate", "low", "write it like"),
        ("mean_length", "<1,200", "without a comma"),
        ("mean_length", "<50%", "no share"),
        ("pass_rate", "0.5", "put < or >"),
    ],
)
def test_a_limit_that_could_be_misread_says_so_and_hides_nothing(page, column, typed, words):
    limit(page, column).fill(typed)
    assert words in page.locator("[aria-invalid=true] + small").text_content()
    assert f"The limit on {column} is not applied" in page.locator("#count").text_content()
    assert len(names(page)) == 6


def test_a_limit_on_any_column_shows_that_column(page, summary):
    page.get_by_text("Limits on other columns").click()
    limit(page, "kappa").fill(f"{summary['kappa'].median()}")
    assert set(names(page)) == set(summary.query("kappa > kappa.median()")["name"])
    assert "kappa" in page.locator("#designs thead").text_content()


def test_the_rows_agree_with_the_boxes_after_back(opened, page_file, summary):
    page = opened(page_file)
    assert limit(page, "error_rate").input_value() == "<=0.2"
    limit(page, "mean_length").fill(f"<{summary['mean_length'].median()}")
    page.get_by_label("Level of cut").select_option("1")
    before = names(page)
    page.goto((page_file.parent / "figures/frontier.png").as_uri())
    page.go_back()
    page.evaluate("document.getElementById('designs').closest('.section').open = true")
    page.get_by_text(f"Designs that match: {len(before)} of 6").wait_for(timeout=20_000)
    assert limit(page, "mean_length").input_value().startswith("<")
    assert 0 < len(before) < 6
    assert names(page) == before


def test_a_point_of_the_frontier_names_its_design_and_opens_its_curves(page, page_file, summary):
    design = summary.query("selector == 'fi-bound' and cut == 1").iloc[0]
    page.get_by_label("Level of cut").select_option("1")
    page.get_by_label("Level of selector").select_option(index=1)
    page.locator("#frontier").scroll_into_view_if_needed()
    page.wait_for_function("() => document.querySelectorAll('#frontier .meeting_marks path').length == 1")
    box = page.locator("#frontier .meeting_marks path").bounding_box()
    page.mouse.move(*(middle := (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)))
    assert f"selector = {design['selector_label']}" in page.locator("#vg-tooltip-element").text_content()
    page.mouse.click(*middle)
    assert f"--design {design['condition']}" in page.locator("#opened").text_content()
    bins = (
        sweep.load(page_file.parents[1]).table("conditional", condition=design["condition"]).query("n >= 10")
    )
    page.wait_for_function("() => document.querySelectorAll('.curves .mark-line path').length == 3")
    found = page.locator(".curves .mark-line path").evaluate_all(
        "all => all.map(one => one.__data__.mark.items.map(({datum: {x, y}}) => ({x, y})))"
    )
    curves = [pd.DataFrame(points).to_dict("list") for points in found]
    for curve, name in zip(curves, ("mean_length", "error_rate", "pass_rate"), strict=True):
        assert curve["x"] == pytest.approx((50 + 10 * (bins["theta_low"] + 0.1)).tolist())
        assert curve["y"] == pytest.approx(bins[name].tolist(), abs=5.1e-4)
    assert "Share classified as positive" in page.locator("#opened").text_content()


def test_a_page_sent_alone_has_no_dead_link(page, page_file):
    fit(page, LAPTOP)
    links = page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert len(links) > 25
    assert all(link.startswith("data:") or page.locator(link).count() == 1 for link in links)
    with page.expect_download() as download:
        page.locator("a[download='marginal-means.csv']").click()
    assert pd.read_csv(download.value.path()).equals(
        pd.read_csv(page_file.parent / "tables/marginal-means.csv")
    )


CUT_OFF = """[...document.querySelectorAll("table")]
    .filter(table => table.getBoundingClientRect().right > document.body.getBoundingClientRect().right + 1)
    .map(table => table.rows[0].textContent)"""


@pytest.mark.parametrize(("width", "medium"), [(LAPTOP, "screen"), (A4, "print")])
def test_no_table_is_cut_off(page, paper_page, opened, page_file, width, medium):
    one_design = opened(sweep.report(page_file.parents[1], design=["cut=0", "selector=elr"]))
    for own in (page, one_design, *paper_page.values()):
        own.set_viewport_size({"width": width, "height": 800})
        own.emulate_media(media=medium)
        assert own.locator("table").count() >= 5
        assert own.evaluate(CUT_OFF) == []
        own.emulate_media(media="screen")
        own.set_viewport_size({"width": LAPTOP, "height": 800})
    assert "max_exposure" in page.locator("#designs thead").text_content()


def test_a_table_that_scrolls_keeps_its_headings_and_its_rows_names(paper_page):
    page = paper_page["lau-wang"]
    page.set_viewport_size({"width": PHONE, "height": 300})
    moves = page.evaluate("""() => [...document.querySelectorAll(".scroll")].map(box => {
        const [heading, name] = ["thead th:last-child", "tbody th"].map(one => box.querySelector(one));
        box.scrollTo(1e4, 1e4);
        const [edge, top, left] = [box, heading, name ?? box].map(one => one.getBoundingClientRect());
        return [box.scrollTop > 50 ? top.y - edge.y : null, box.scrollLeft ? left.x - edge.x : null];
    })""")
    page.set_viewport_size({"width": LAPTOP, "height": 800})
    for gaps in pd.DataFrame(moves).T.to_numpy(float):
        assert len(gaps := pd.Series(gaps).dropna()) > 3
        assert gaps.abs().max() < 1


def test_on_a_phone_figures_can_be_read_and_verdicts_are_whole(page, paper_page):
    claims = paper_page["nydick"]
    for own in (page, claims):
        own.set_viewport_size({"width": PHONE, "height": 800})
        own.wait_for_function("width => document.documentElement.scrollWidth <= width", arg=PHONE)
    for own in (page, claims):
        fit(own, PHONE)
        figures = boxes(own, "[data-figure] > svg")
        natural = own.locator("[data-figure] > svg").evaluate_all(
            "all => all.map(one => one.viewBox.baseVal.width)"
        )
        assert len(figures) == own.locator("[data-figure]").count() > 8
        assert figures["right"].max() < PHONE
        assert (figures["width"] / natural).min() > 0.85
    signs = page.locator(".scroll").evaluate_all(
        "all => all.map(box => [box.scrollWidth > box.clientWidth + 1, "
        "getComputedStyle(box, '::before').content.includes('sideways')])"
    )
    assert set(map(tuple, signs)) == {(True, True), (False, False)}
    cells = claims.locator("table.wordy", has_text="holds if").locator("tbody tr > *")
    assert cells.count() > 100
    assert max(cells.evaluate_all("cells => cells.map(one => one.getBoundingClientRect().right)")) < PHONE
    for own in (page, claims):
        own.set_viewport_size({"width": LAPTOP, "height": 800})


def test_claims_that_fail_stand_out_and_are_counted_at_the_top(paper_page):
    page = paper_page["nydick"]
    verdicts = page.locator("table.wordy", has_text="holds if").locator("tbody th")
    looks = pd.DataFrame(
        verdicts.evaluate_all(
            "all => all.map(one => [one.textContent, getComputedStyle(one).backgroundColor])"
        )
    )
    colors, counts = looks.groupby(0)[1].agg(set), looks[0].value_counts()
    assert colors["holds"].isdisjoint(colors["does not hold"])
    tested = counts["holds"] + counts["does not hold"]
    assert f"{tested} claims of Nydick (2016) that were tested here, {counts['holds']} are" in " ".join(
        page.locator("section li").all_text_contents()
    )


@pytest.mark.parametrize("design", [None, ["cut=0", "selector=elr"]])
def test_the_first_screen_has_the_answer_a_figure_and_the_verdicts(design, opened, page_file):
    file = sweep.report(page_file.parents[1], design=design, require=LIMIT) if design else page_file
    page = opened(file, is_folded=True)
    fit(page, LAPTOP)
    first = boxes(page, ".answer, section:first-of-type [data-figure] > svg, #table-limits")
    assert (len(first), first["bottom"].max() < 800) == (3, True)
    assert page.locator("section > ul > li").count() <= 3
    assert page.evaluate("document.documentElement.scrollHeight") < 2500
    assert file.stat().st_size < 2e6


def test_on_paper_all_is_unfolded_and_no_figure_is_cut_off(opened, page_file):
    page = opened(page_file, is_folded=True)
    fit(page, LAPTOP)
    page.locator(".answer").evaluate(
        "box => box.append(document.createElement('details'))"
    )  # as for more answers
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4, "height": 800})
    figures = boxes(page, "[data-figure] > svg, #frontier > svg")
    assert len(figures) == page.locator("[data-figure]").count() + 1
    assert figures["right"].max() <= A4
    assert page.locator("[data-figure]:visible").count() == len(figures) - 1
    assert boxes(page, "#frontier .meeting_marks path")["right"].max() < A4
    assert page.locator("details:not([open], .optional)").count() == 0
    page.set_viewport_size({"width": A4, "height": 100})
    assert page.locator(".scroll").evaluate_all(
        "all => all.every(box => box.clientHeight >= box.scrollHeight)"
    )
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("details[open]").count() == 0


def test_the_frontiers_numbers_stand_apart(paper_page, page):
    for own in (page, paper_page["lau-wang"]):
        fit(own, LAPTOP)
        panels = own.locator("[data-figure=frontier] .cell > g")
        for panel in panels.all():
            numbers = boxes(panel, ".mark-text.role-mark text:text-matches('^\\\\d+$')")
            for first, second in combinations(numbers.itertuples(), 2):
                assert (
                    max(
                        first.left - second.right,
                        second.left - first.right,
                        first.top - second.bottom,
                        second.top - first.bottom,
                    )
                    > 0
                )
        assert panels.locator(".mark-text.role-mark text").count() > panels.count() > 1


def test_the_keyboard_stays_on_the_screen_and_names_hold_no_markup(page):
    page.locator("#designs tbody button").last.press("Enter")
    assert page.evaluate("document.activeElement.closest('#opened') !== null")
    for _ in range(12):
        (focused,) = boxes(page, ":focus").itertuples()
        assert 0 <= focused.top < focused.bottom <= 800
        page.keyboard.press("Tab")
    names = page.locator("#designs thead").aria_snapshot()
    assert 'button "false_pass_rate"' in names
    assert "wbr" not in names
