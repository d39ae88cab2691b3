"""Random legal combinations of all the settings, each held to the reference simulator."""

from collections import Counter

import numpy as np
import pytest

import cct
from cct.methods.combination import METHODS
from cct.settings import TestSettings
from tests import own_rules
from tests.cct.simulation.test_reference_agreement import simulate_and_walk
from tests.random_banks import MODELS, generator, random_answers, random_bank, random_content, with_areas

CASES, SIZE = 150, 20
# These need a bank file, a clock or a second attempt; their own tests hold them to the reference.
ELSEWHERE = {
    "time_limit",
    "out_of_time",
    "blueprint",
    "blueprint_counts",
    "blueprint_mode",
    "set_column",
    "content_column",
    "repeat_items",
}
CHOICES = {kind: list(methods) for kind, methods in METHODS.items()}
CHOICES["stop"] += own_rules.STOPS


def ids(rng, count):
    return [str(row + 1) for row in rng.permutation(SIZE)[:count]]


def panel(rng, bank):
    """Each later stage has three modules, so that one list of route_cuts fits them all."""
    modules = [(1, "router")] + [(stage, name) for stage in range(2, rng.integers(3, 5)) for name in "abc"]
    places = [*range(len(modules)), *rng.integers(len(modules), size=rng.integers(12))]
    entries = [(id, *modules[at]) for id, at in zip(ids(rng, len(places)), places, strict=True)]
    return [*entries, (entries[1][0], 2, "c")] if len(entries) % 2 else entries  # a and c can share an item


def sometimes(draw, share=0.3):
    return lambda rng, bank: draw(rng, bank) if rng.random() < share else None


def between(low, high):
    return lambda rng, bank: float(rng.uniform(low, high))


def whole(low, high):
    return lambda rng, bank: int(rng.integers(low, high + 1))


def one_of(*values):
    return lambda rng, bank: values[rng.integers(len(values))]


DRAWS = {
    "cut": between(-1, 1),
    "cuts": sometimes(lambda rng, bank: np.linspace(-0.9, 0.8, rng.integers(2, 4)).tolist()),
    "max_items": whole(7, 12),
    "pretest_items": sometimes(whole(1, 3)),
    "form": lambda rng, bank: "best" if rng.random() < 0.4 else ids(rng, rng.integers(4, 14)),
    "panel": lambda rng, bank: "best" if rng.random() < 0.3 else panel(rng, bank),
    "stages": one_of("1-3"),
    "panels": one_of(1),
    "route_by": one_of("estimate", "estimate", "score"),
    "strata": whole(1, 4),
    "route_cuts": sometimes(lambda rng, bank: [rng.uniform(-1, -0.1), rng.uniform(0.1, 1)], 0.5),
    "first_items": sometimes(lambda rng, bank: ", ".join(ids(rng, rng.integers(1, 4)))),
    "min_items": whole(1, 5),
    "delta": between(0.1, 0.4),
    "alpha": between(0.05, 0.3),
    "beta": between(0.05, 0.3),
    "forced_decision": one_of("likelihood-ratio", "likelihood-ratio", "estimate"),
    "confidence": between(0.6, 0.95),
    "error_cost": between(20, 300),
    "target_se": between(0.4, 0.8),
    "curtail": sometimes(one_of(1, 0.8), 0.5),
    "prior": one_of("normal(0, 1)", "normal(0.5, 2)", "uniform(-2.3, 3.1)"),
    "start_theta": between(-1, 1),
    "start_items": sometimes(whole(2, 4), 0.5),
    "theta_min": one_of(-6.0, -2.0),
    "theta_max": one_of(6.0, 2.5),
    "switch_se": between(0.4, 0.9),
    "exposure_cap": one_of(0.5, 0.8, 1.0),
    "reserve_items": one_of(0, 12),
    "calibration_theta": sometimes(one_of("normal(0.5, 1)")),
    "group_size": whole(2, 4),
    "content": sometimes(random_content),
}
REALITIES = one_of(None, None, {"careless": 0.2}, {"b_error": "normal(0, 0.5)"}, {"leak_share": 0.3})


def test_every_setting_is_drawn():
    assert {*DRAWS, *METHODS, *ELSEWHERE} == TestSettings.declared().keys()


def drawn_case(number):
    """The methods come in turn, so that each is tried about as often as any other of its kind."""
    rng = generator("combination", number)
    bank = with_areas(rng, random_bank(rng, MODELS[number % len(MODELS)], size=SIZE))
    settings = {name: value for name, draw in DRAWS.items() if (value := draw(rng, bank)) is not None}
    for kind, names in CHOICES.items():
        turn, place = divmod(number, len(names))
        settings[kind] = names[generator(kind, turn).permutation(len(names))[place]]
    if settings["route_by"] == "score":
        settings.pop("route_cuts", None)
    if settings["panel"] == "best":
        settings |= {"max_items": 9, "calibration_theta": "normal(0.5, 1)"}
    if "cuts" in settings:
        del settings["cut"]
    theta = rng.normal(0, 1.2, 4)
    if rng.random() < 0.5:
        return bank, settings, {"theta": theta, "answers": random_answers(rng, bank, theta, missing=0.2)}
    return bank, settings, {"theta": theta, "reality": REALITIES(rng, bank)}


@pytest.mark.usefixtures("small_fits")
def test_random_combinations_agree_with_the_reference():
    walked = Counter()
    for number in range(CASES):
        bank, settings, simulees = drawn_case(number)
        try:
            simulate_and_walk(bank, settings, **simulees)
        except cct.InputError:
            continue
        walked.update((kind, settings[kind]) for kind in CHOICES)
    assert min(walked[kind, name] for kind, names in CHOICES.items() for name in names) >= 4
    assert walked.total() > 0.8 * CASES * len(CHOICES)
