"""Reads a bank file."""

from pathlib import Path

from cct.bank import FAMILIES, LOGISTIC, MAX_CATEGORIES, Bank, Item
from cct.errors import InputError, located, unknown
from sweep.inputs.sheet import number, read_rows

REQUIRED = {
    "1pl": "b",
    "2pl": "a b",
    "3pl": "a b c",
    "4pl": "a b c upper",
    "pcm": "",
    "gpcm": "a",
    "grm": "a",
}


def read_bank(path: Path, scaling: float | None, model: str | None) -> Bank:
    with located(path):
        rows = read_rows(path)
        if scaling is None:
            raise InputError("give bank.scaling: 1 for slopes in the logistic metric, 1.7 for the normal one")
        items = []
        for line, row in rows.items():
            with located(f"row {line}"):
                items.append(_item(row, row.get("model", "").lower() or model or ""))
                items[-1].check(scaling)
        return Bank.of(items, scaling)


def _item(row: dict[str, str], model: str) -> Item:
    if model not in FAMILIES:
        raise unknown("model", model, FAMILIES)
    given = [name for name in ("a", "b", "c", "upper") if row.get(name) or name in REQUIRED[model].split()]
    last = max((k for k in range(1, MAX_CATEGORIES + 1) if row.get(f"b{k}")), default=0)
    steps = [number(row, f"b{k}") for k in range(1, max(last, FAMILIES[model] != LOGISTIC) + 1)]
    parameters = {name: number(row, name) for name in given}
    return Item(model, steps=steps, id=row.get("id", ""), content=row.get("content", ""), **parameters)
