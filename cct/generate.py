"""Random banks, and random subsets of a bank."""

from typing import Any

import numpy as np

from cct.arrays import Floats
from cct.bank import FAMILIES, LOGISTIC, Bank, Item
from cct.errors import InputError
from cct.settings import BankSettings
from cct.streams import stream_key, uniforms


def generate(settings: BankSettings, seed: int) -> Bank:
    """Draws the bank that `settings` describe, before any sampling."""
    used = {name: value for name, value in settings.applied().items() if name != "sample"}
    model, size = used["model"], used["size"]

    def drawn(name: str, count: int = size) -> Floats:
        return np.asarray(used[name].draw(stream_key(seed, "bank", used, name), np.arange(count)))

    parameters = [name for name in used if name in ("a", "b", "c", "upper")]
    columns: dict[str, Any] = {name: drawn(name).tolist() for name in parameters}
    if FAMILIES[model] != LOGISTIC:
        offsets = drawn("steps", size * (settings.categories - 1)).reshape(size, -1)
        steps = drawn("b")[:, None] + offsets
        columns["steps"] = (np.sort(steps) if model == "grm" else steps).tolist()
    items = (
        Item(model, **dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    )
    return Bank.of(items, settings.scaling or 1.0)


def sample(bank: Bank, size: int, seed: int, draw: int) -> Bank:
    """A random subset, in the bank's order."""
    if size > len(bank):
        raise InputError(f"sample is {size}, but the bank has {len(bank)} items; lower it")
    lots = uniforms(stream_key(seed, "sample", bank.source, size, draw), bank.origin)
    return bank.take(np.sort(np.argsort(lots, kind="stable")[:size]))
