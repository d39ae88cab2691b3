"""One condition, in memory."""

from collections.abc import Callable, Iterable, Mapping
from operator import index
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from cct.arrays import Floats, Ints
from cct.distributions import Distribution
from cct.errors import InputError, located
from cct.irt.bank import NO_ANSWER, Bank
from cct.irt.calibration import estimated
from cct.irt.content import areas_of
from cct.irt.panel import Entry, Panels, rows_named
from cct.methods.own import declared_by, is_own
from cct.methods.selectors import BEST, Formula
from cct.settings import (
    DEFAULT_SIMULEES,
    MAX_THETA,
    RealitySettings,
    SimuleeSettings,
    SubgroupSettings,
    TestSettings,
    TimingSettings,
)
from cct.simulation.condition import Condition, Reality, Simulees, matched_truth, sampling_order
from cct.simulation.engine import check_answers, run_attempts
from cct.simulation.fitting import check_population, fit, quantiles_of
from cct.simulation.forms import most_items, outline_of
from cct.simulation.outcomes import Outcomes
from cct.simulation.prepare import check_table_size, table_size
from cct.simulation.subgroups import Subgroup, completed, mixture
from cct.simulation.timing import Timing
from cct.tabulation.own_rules import boundaries, selector_of, tabulate
from cct.tabulation.routing import check_cuts


def simulate(
    bank: Bank,
    n: int | None = None,
    *,
    theta: str | ArrayLike = "normal(0, 1)",
    answers: ArrayLike | None = None,
    seed: int = 0,
    paths: bool = False,
    reality: Mapping[str, Any] | None = None,
    attempts: int = 1,
    retake_gain: float = 0.0,
    subgroups: Mapping[str, Mapping[str, Any]] | None = None,
    timing: Mapping[str, Any] | None = None,
    **test: Any,
) -> Outcomes:
    """Simulates one test design. A study with the same seed, bank and settings gives the same results.

    `theta` is a distribution, a number, or one true theta per simulee. `answers` holds recorded responses as
    (simulees, items), counted from 0, with -1 or NaN for none; it needs the thetas as an array.
    `reality` holds the settings of [reality], with a cct.Bank as its `file`, and no filter.
    `subgroups` holds each [subgroup.NAME] table by its name, and `timing` the settings of [timing], with no
    filter or column either.
    The other keywords are the settings of [test]. `selector` and `stop` can be functions,
    `form` is a list of item ids or "best", and `panel` is "best" or a list of (item id, stage, module), each
    with any `next` and name of its panel after those.
    """
    if not isinstance(bank, Bank):
        raise InputError(
            "bank must be a cct.Bank; make one with sweep.read_bank(file).bank or cct.Bank.of(items)"
        )
    bank = bank.checked()
    given = _checked_thetas(theta) if np.ndim(theta) else None
    sittings = {"n": n, "attempts": attempts, "retake_gain": retake_gain}
    who = SimuleeSettings.parse(sittings if given is not None else sittings | {"theta": theta})
    bank, real = departed(bank, reality or {}, seed)
    settings, rule, stop = _settings(test)
    if settings.is_audited or (real and real.settings.testlet_sd):
        raise InputError("a blueprint and sets need the columns of a bank file; give them to sweep.run")
    areas = len(areas_of(bank, settings.content).names)
    population = who.theta if given is None else None
    parts = _subgroups(subgroups or {}, real.truth if real else bank, population, seed)
    population = mixture([part.settings for part in parts]) if parts else population
    with located("timing"):
        times = TimingSettings.parse(timing or {})
    clock = None
    if timing:
        if times.seconds is None:
            raise InputError("timing.seconds is missing; give each item's median time")
        clock = Timing.of(
            times, bank, (population or who.theta) if given is None else given, _no_columns, seed=seed, draw=1
        )
    size = table_size(bank, settings, population, areas=areas, follows_model=answers is None and real is None)
    check_table_size(size.bytes, bank)
    with located("selector"):
        own_rule = selector_of(tabulate(rule, bank, settings)) if rule else None
    form, panels = _listed(bank, settings, test)
    if panels:
        check_cuts(bank, panels, settings, is_outline=settings.assembles_panel)
    with located("stop"):
        longest = most_items(bank, settings, form, panels)
        own_stop = boundaries(stop, longest, settings.alpha, settings.beta) if stop else None
    condition = Condition(
        "",
        seed,
        1,
        population,
        False,
        settings,
        own_rule,
        reality=real,
        attempts=who.attempts,
        retake_gain=who.retake_gain,
        form=form,
        panels=panels,
        boundaries=own_stop,
        timing=clock,
        subgroups=parts,
    )
    check_answers(bank, condition, is_recorded=answers is not None)
    check_population(condition)
    if given is None:
        if answers is not None:
            raise InputError("answers need theta as an array, with one value per examinee")
        simulees = condition.drawn(0, who.n or DEFAULT_SIMULEES)
    else:
        if (who.n or 0) > len(given):
            raise InputError(f"n is {who.n}, but there are only {len(given)} thetas; lower it")
        rows = np.sort(sampling_order(seed, np.arange(len(given)))[: who.n])
        recorded = None if answers is None else _checked_answers(answers, len(given), bank)[rows]
        simulees = Simulees(0, given[rows], recorded, rows=rows)
    fitted = fit(
        bank, condition, quantiles_of(given) if given is not None and condition.needs_fitting else None
    )
    return run_attempts(bank, condition, simulees, fitted=fitted, keep_paths=paths)


def _subgroups(
    tables: Mapping[str, Mapping[str, Any]], truth: Bank, theta: Distribution | None, seed: int
) -> tuple[Subgroup, ...]:
    if not tables:
        return ()
    if theta is None:
        raise InputError("subgroups need theta as a distribution; a file's own subgroups need sweep.run")
    written = []
    for name, table in tables.items():
        with located(f"subgroup.{name}"):
            written.append(SubgroupSettings.parse(table, name=str(name)))
    return tuple(
        Subgroup.of(settings, truth, _no_columns, seed=seed, draw=1) for settings in completed(written, theta)
    )


def _no_columns(text: str) -> NoReturn:
    raise InputError(f'"{text}" needs the columns of a bank file; give it to sweep.run')


def _settings(test: Mapping[str, Any]) -> tuple[TestSettings, Formula | None, Callable[..., Any] | None]:
    """With the user's own selector and stopping rule."""
    functions = {name: test[name] for name in ("selector", "stop") if callable(test.get(name))}
    lists = [name for name in ("form", "panel") if not isinstance(test.get(name), str | None)]
    names = dict.fromkeys([*functions, *lists], "<given>")
    settings = TestSettings.parse(
        {**test, **names}, own=declared_by(functions.get("selector"), functions.get("stop"))
    )
    for name in ("selector", "stop"):
        if is_own(getattr(settings, name)) and name not in functions:
            raise InputError(f"{name}: give a built-in name, or the function itself")
    return settings, functions.get("selector"), functions.get("stop")


def _listed(
    bank: Bank, settings: TestSettings, test: Mapping[str, Any]
) -> tuple[tuple[int, ...], Panels | None]:
    if settings.form not in (None, BEST):
        with located("form"):
            if isinstance(test["form"], str) or not isinstance(test["form"], Iterable):
                raise InputError(f'give a list of item ids, or "{BEST}"; a file needs sweep.run')
            return rows_named(bank, ((f"entry {at}", str(id)) for at, id in enumerate(test["form"], 1))), None
    if settings.panel is None:
        return (), None
    if settings.assembles_panel:
        return (), outline_of(bank, settings, settings.longest)
    with located("panel"):
        try:
            entries = [_entry(f"entry {at}", *row) for at, row in enumerate(test["panel"], 1)]
        except (TypeError, ValueError):
            raise InputError(
                f'give a list of (item id, stage, module), or "{BEST}"; a file needs sweep.run'
            ) from None
        return (), Panels.of(bank, entries)


def _entry(place: str, item: Any, stage: Any, module: Any, next: Any = "", panel: Any = "") -> Entry:
    is_empty = next is None or next != next  # NaN, as an empty cell of a DataFrame is
    names = ", ".join(map(str, next)) if isinstance(next, list | tuple) else "" if is_empty else str(next)
    return Entry(place, str(item), index(stage), str(module), names, str(panel))


def departed(bank: Bank, written: Mapping[str, Any], seed: int) -> tuple[Bank, Reality | None]:
    """Applies [reality], and returns the bank that the test uses and how answers really arise.

    The second is None where the answers simply follow that bank.
    """
    truth = written.get("file")
    with located("reality"):
        if truth is not None and not isinstance(truth, Bank):
            raise InputError("give file as a cct.Bank, such as sweep.read_bank(path).bank")
        settings = RealitySettings.parse({**written, "file": truth and "<bank>"})
        if settings.leak_filter or ("leak_items" in written and "leak_share" not in written):
            raise InputError(
                'give leak_share, and leak_items as "random" or "most-exposed"; a filter needs sweep.run'
            )
        if truth is not None:
            truth = matched_truth(bank, truth.checked())
    if not settings.departs:
        return bank, None
    reality = Reality.of(settings, truth or bank, None, seed=seed, draw=1)
    return estimated(bank, n, seed, 1) if (n := settings.calibration_n) else bank, reality


def _checked_thetas(theta: ArrayLike) -> Floats:
    values = np.asarray(theta, np.float64)
    if values.ndim != 1 or not len(values) or not np.all(np.abs(values) <= MAX_THETA):
        raise InputError(f"theta must be a list of numbers within +-{MAX_THETA:g}, one per simulee")
    return values


def _checked_answers(answers: ArrayLike, simulees: int, bank: Bank) -> Ints:
    values = np.nan_to_num(np.asarray(answers, np.float64), nan=NO_ANSWER)
    if values.shape != (simulees, len(bank)):
        raise InputError(f"answers has shape {values.shape}; give ({simulees} simulees, {len(bank)} items)")
    is_bad = (values < NO_ANSWER) | (values >= bank.categories) | (values % 1 != 0)
    if is_bad.any():
        row, item = np.argwhere(is_bad)[0]
        raise InputError(
            f"answers[{row}, {item}] is {values[row, item]:g}; give 0 to {bank.categories[item] - 1}, or -1"
        )
    if len(blank := np.flatnonzero((values == NO_ANSWER).all(axis=1))):
        row = blank[0]
        raise InputError(f"answers[{row}] holds no answer at all; remove that examinee")
    return values.astype(np.int8)
