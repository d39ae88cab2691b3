"""`p_wrong` is the exact posterior probability, and its mean is the error rate."""

import numpy as np
import pytest
from scipy import stats

import cct
from cct.methods.combination import METHODS
from tests.random_banks import MODELS, generator, product_bank, random_bank, random_settings, with_methods

POPULATIONS = {
    "normal(0, 1)": stats.norm(),
    "normal(0.7, 2.5)": stats.norm(0.7, 2.5),
    "normal(0.2, 0.05)": stats.norm(0.2, 0.05),
    "uniform(-1, 4)": stats.uniform(-1, 5),
    "lognormal(-1, 0.8)": stats.lognorm(0.8, scale=np.exp(-1)),
    "beta(0.6, 2.5)": stats.beta(0.6, 2.5),
}
CUT = 0.237  # on no grid of ours


def integrated(bank, out, population, cuts):
    """By the midpoint rule, on cells that are narrow both in theta and in the population's share."""
    edges = np.append(population.ppf(stats.norm.cdf(np.linspace(-6, 6, 1500))), np.linspace(-3, 3, 3001))
    edges = np.unique(np.append(edges, cuts))
    theta, masses = (edges[1:] + edges[:-1]) / 2, np.diff(population.cdf(edges))
    by_item, p_wrong = bank.log_probabilities(theta), []
    for simulee, decision in enumerate(out.decision):
        own = out.paths.simulee == simulee
        logs = by_item[:, out.paths.item[own], out.paths.response[own]].sum(axis=1)
        posterior = masses * np.exp(logs - logs[masses > 0].max())
        p_wrong.append(posterior[np.searchsorted(cuts, theta) != decision].sum() / posterior.sum())
    return p_wrong


@pytest.mark.parametrize("cuts", [[CUT], [-0.9, CUT, 0.61]])
@pytest.mark.parametrize(("model", "population"), list(zip(MODELS, [*POPULATIONS] * 2, strict=False)))
def test_it_is_the_populations_posterior_mass_outside_the_class_decided(model, population, cuts):
    rng = generator(model, population)
    bank = random_bank(rng, model, size=70)
    # The estimator's own prior and range must play no part.
    settings = {"cuts": cuts, "prior": "normal(-1, 0.5)", "theta_max": 2, "delta": 0.15, "alpha": 0.2}
    length = int(rng.choice([3, 20, 70]))
    out = cct.simulate(
        product_bank(bank),
        60,
        theta=population,
        paths=True,
        selector="fi-ability",
        max_items=length,
        **settings,
    )
    expected = integrated(bank, out, POPULATIONS[population], cuts)
    np.testing.assert_allclose(out.p_wrong, expected, rtol=0, atol=1e-4)


def test_a_cut_that_the_population_never_reaches():
    bank = product_bank(random_bank(generator("unreached"), "2pl"))
    out = cct.simulate(bank, 500, theta="uniform(0.3, 1)", selector="fi-bound", cut=CUT, max_items=5)
    assert set(out.decision) == {0, 1}
    assert (out.p_wrong == 1 - out.decision).all()


@pytest.mark.parametrize(
    "arguments",
    [{"theta": 0.3}, {"theta": "grid(-1, 1, 1)"}, {"theta": [0.0, 1.0, 2.0]}, {"selector": "elr-true"}],
)
def test_it_is_null_where_its_mean_would_not_be_the_error_rate(arguments):
    bank = product_bank(random_bank(generator("null"), "2pl"))
    out = cct.simulate(bank, 3, **{"selector": "elr", "cut": 0, "max_items": 5} | arguments)
    assert np.isnan(out.p_wrong).all()


def cases():
    """Each model and each method at least once, in changing company."""
    selectors = [name for name in METHODS["selector"] if name != "elr-true"]
    for turn, selector in enumerate(selectors):
        stop, estimator, exposure = (
            list(METHODS[kind])[(turn + shift) % len(METHODS[kind])]
            for kind, shift in (("stop", 0), ("estimator", 1), ("exposure", turn // 5 * 2 + 4))
        )
        has_no_scores = selector in ("random", "form", "multistage")
        yield MODELS[turn % len(MODELS)], selector, stop, estimator, "none" if has_no_scores else exposure


def test_the_cases_leave_nothing_out():
    models, *methods = map(set, zip(*cases(), strict=True))
    assert models == set(MODELS)
    assert methods == [
        set(METHODS[kind]) - {"elr-true"} for kind in ("selector", "stop", "estimator", "exposure")
    ]


@pytest.mark.usefixtures("small_fits")
@pytest.mark.parametrize(("model", "selector", "stop", "estimator", "exposure"), list(cases()))
def test_expected_and_counted_rates_agree(model, selector, stop, estimator, exposure):
    rng = generator(model, selector)
    bank = product_bank(random_bank(rng, model, size=30))
    settings = with_methods(
        rng, random_settings(rng, selector, estimator, max_items=6), stop, exposure=exposure
    )
    settings |= {"cut": CUT, "beta": settings["alpha"], "prior": "normal(0, 1)"} | (
        {"exposure_cap": 0.5} if "sympson" in exposure else {}
    )
    panel = [(row + 1, min(row // 3, 1) + 1, str(row // 3)) for row in range(9)]
    settings |= {"form": {"form": "best"}, "multistage": {"panel": panel}}.get(selector, {})

    def rates_and_gaps(n, seed):
        """For all errors, false fails and false passes: the counted rate, and each simulee's gap from it."""
        out = cct.simulate(bank, n, theta="normal(0.3, 0.6)", seed=seed, **settings)
        wrong, kinds = (
            out.decision != out.true_class,
            (out.decision >= 0, out.decision == 0, out.decision == 1),
        )
        return [((wrong & kind).mean(), (out.p_wrong - wrong) * kind) for kind in kinds]

    # With 42 comparisons at 3.5 standard errors, a right simulator fails for 1 seed in 50.
    needed = max((3.5 * gaps.std() / (0.02 * rate)) ** 2 for rate, gaps in rates_and_gaps(20_000, seed=1))
    for rate, gaps in rates_and_gaps(int(1.25 * needed), seed=2):
        assert abs(gaps.mean()) < 3.5 * gaps.std() / len(gaps) ** 0.5 < 0.02 * rate
