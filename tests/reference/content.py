"""Content balancing: which area the next item comes from."""

from collections import Counter

# Shares are decimals, so equal shortfalls differ by rounding.
TIE = 1e-9


def shares(bank, content):
    if content == "proportional":
        counts = Counter(item.content for item in bank.items)
        return {area: count / len(bank) for area, count in counts.items()}
    pairs = (part.split("=") for part in content.split(","))
    return {area.strip(): float(share) for area, share in pairs}


def areas_due(bank, content, given, unused):
    """Those furthest below their share, of the areas that still have an item."""
    targets = shares(bank, content)
    counts = Counter(bank.items[row].content for row in given)
    open_areas = {bank.items[row].content for row in unused}
    shortfalls = {area: targets[area] - counts[area] / max(1, len(given)) for area in open_areas}
    return {area for area in open_areas if shortfalls[area] >= max(shortfalls.values()) - TIE}
