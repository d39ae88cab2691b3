"""Seeded random banks, answers and test settings, awkward ones included."""

import zlib
from dataclasses import asdict, replace

import numpy as np

import cct
from tests.reference import Bank, Item

SINGLE_MODELS = ("1pl", "2pl", "3pl", "4pl", "pcm", "gpcm", "grm")
MODELS = (*SINGLE_MODELS, "mixed")
QUIRKS = ("plain", "steep", "flat", "duplicates", "short", "missing", "narrow")
STEEPEST = 50.0
FLATTEST = 0.02
# As in a bank file. The product rounds longer parameters, and would then hold a slightly different bank.
DECIMALS = 5


def generator(*case):
    """Seeded by what the case is, so that adding cases leaves the others as they were."""
    return np.random.default_rng(zlib.crc32(repr(case).encode()))


def random_item(rng, model, a):
    if model == "mixed":
        model = str(rng.choice(SINGLE_MODELS))
    if model in ("1pl", "pcm"):
        a = 1.0
    if model in ("pcm", "gpcm", "grm"):
        steps = (rng.normal(0, 1) + rng.normal(0, 1, size=rng.integers(1, 5))).round(DECIMALS)
        return Item(model, a, steps=tuple((np.sort(steps) if model == "grm" else steps).tolist()))
    c = rng.uniform(0, 0.35) if model in ("3pl", "4pl") else 0.0
    upper = rng.uniform(0.8, 1) if model == "4pl" else 1.0
    return Item(model, a, *(round(value, DECIMALS) for value in (rng.normal(0, 1.5), c, upper)))


def random_bank(rng, model, quirk="plain", size=24):
    size = int(rng.integers(1, 7)) if quirk == "short" else size
    scaling = float(rng.choice([1.0, 1.7]))
    slopes = rng.lognormal(0.1, 0.35, size)
    if quirk == "steep":
        slopes[::3] = np.geomspace(0.999 * STEEPEST, 4, len(slopes[::3])) / scaling
    if quirk == "flat":
        slopes = np.exp(rng.uniform(np.log(FLATTEST), np.log(0.6), size))
    if model in ("1pl", "pcm"):
        # Their slope is the scaling alone.
        scaling = {"steep": 12.0, "flat": 0.1}.get(quirk, scaling)
    items = [random_item(rng, model, a) for a in slopes.round(DECIMALS).tolist()]
    if quirk == "duplicates":
        items = [items[row] for row in rng.integers(size // 4, size=size)]
    return Bank(items, scaling)


def random_answers(rng, bank, theta, missing=0.0):
    """Answers by the model, but for the first three simulees: all lowest, all highest and at random."""
    at_most = bank.probabilities(theta).cumsum(axis=-1)
    answers = (rng.random((len(theta), len(bank), 1)) > at_most).sum(axis=-1)
    answers[:3] = [0 * bank.categories, bank.categories - 1, rng.integers(bank.categories)]
    draws = rng.random(answers.shape)
    # Everyone keeps an answer: an examinee with none is bad input.
    return np.where((draws < missing) & (draws < draws.max(axis=1, keepdims=True)), -1, answers)


def random_settings(rng, selector, estimator, quirk="plain", max_items=12):
    low, high = (rng.uniform(-1.5, -0.7), rng.uniform(0.7, 1.5)) if quirk == "narrow" else (-6.0, 6.0)
    cut = rng.uniform(-0.3, 0.3) if quirk == "narrow" else rng.uniform(-2, 2)
    settings = {
        "selector": selector,
        "estimator": estimator,
        "cut": cut,
        "delta": rng.uniform(0.05, 0.4),
        "alpha": rng.uniform(0.01, 0.2),
        "beta": rng.uniform(0.01, 0.2),
        "min_items": int(rng.integers(1, 6)),
        "max_items": max_items,
        "forced_decision": str(rng.choice(["likelihood-ratio", "estimate"])),
        "start_theta": float(rng.choice([0.0, cut, rng.uniform(-0.7, 0.7)])),
        "theta_min": low,
        "theta_max": high,
    }
    if estimator in ("eap", "map") or selector.startswith("posterior"):
        priors = [
            "normal(0, 1)",
            "normal(0.5, 2)",
            "normal(-0.3, 0.6)",
            "uniform(-6, 6)",
            "uniform(-2.3, 3.1)",
        ]
        settings["prior"] = str(rng.choice(priors))
    if selector.endswith("hybrid"):
        settings["switch_se"] = rng.uniform(0.4, 0.9)
    return settings


def with_areas(rng, bank):
    """Up to three content areas, one so small that it runs out."""
    areas = rng.choice(list("abc"), len(bank), p=[0.55, 0.35, 0.1]).tolist()
    return Bank(
        [replace(item, content=area) for item, area in zip(bank.items, areas, strict=True)], bank.scaling
    )


def random_content(rng, bank):
    if rng.random() < 0.3:
        return "proportional"
    areas = sorted({item.content for item in bank.items})
    tenths = 1 + rng.multinomial(10 - len(areas), [1 / len(areas)] * len(areas))
    return ", ".join(f"{area}={tenth / 10}" for area, tenth in zip(areas, tenths, strict=True))


def with_methods(rng, settings, stop="sprt", cuts=1, **others):
    """Adds a stopping rule and that many cuts to `random_settings`; `others` are taken as they are."""
    settings = settings | {"stop": stop}
    if stop in ("ci", "posterior"):
        settings["confidence"] = rng.uniform(0.6, 0.97)
    if stop == "se":
        settings["target_se"] = rng.uniform(0.3, 0.8)
    if stop == "fixed":
        del settings["min_items"]
    if others.get("curtail"):
        settings["forced_decision"] = "likelihood-ratio"
    # Room for cut +- delta within every range and prior that `random_settings` gives.
    reach = min(2.25, -settings["theta_min"], settings["theta_max"]) - settings["delta"] - 0.01
    settings["cut"] = float(np.clip(settings["cut"], -reach, reach))
    if cuts > 1:
        del settings["cut"]
        settings["cuts"] = (reach * (np.linspace(-0.7, 0.7, cuts) + rng.uniform(-0.3, 0.3, cuts))).tolist()
    return settings | others


def product_bank(bank):
    return cct.Bank.of([cct.Item(**asdict(item)) for item in bank.items], scaling=bank.scaling)
