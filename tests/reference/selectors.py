"""What each selector maximises: one value for every item of the bank."""

from tests.reference.design import is_above


def fi_bound(bank, theta, cut, delta):
    return bank.information(cut)


def fi_ability(bank, theta, cut, delta):
    return bank.information(theta)


def fi_middle(bank, theta, cut, delta):
    return bank.information((theta + cut) / 2)


def kl_bound(bank, theta, cut, delta):
    return bank.expected_llr(cut + delta, cut, delta)


def kl_estimated(bank, theta, cut, delta):
    side = 1 if is_above(theta, cut) else -1
    return side * bank.expected_llr(cut + side * delta, cut, delta)


def elr(bank, theta, cut, delta):
    side = 1 if is_above(theta, cut) else -1
    return side * bank.expected_llr(theta, cut, delta)


CRITERIA = {
    "fi-bound": fi_bound,
    "fi-ability": fi_ability,
    "fi-middle": fi_middle,
    "kl-bound": kl_bound,
    "kl-estimated": kl_estimated,
    "elr": elr,
}
# The rule before and after the standard error first falls below `switch_se`.
HYBRIDS = {
    "fi-ability-hybrid": ("fi-ability", "elr"),
    "kl-estimated-hybrid": ("kl-estimated", "elr"),
}
SELECTORS = (*CRITERIA, *HYBRIDS)


def rule_in_force(design, lowest_se):
    """The name of the criterion to use, given the lowest standard error that the test has had."""
    before, after = HYBRIDS.get(design.selector, (design.selector, design.selector))
    return after if lowest_se < design.switch_se else before


def criterion(rule, bank, theta, design):
    return CRITERIA[rule](bank, theta, design.nearest_cut(theta), design.delta)


def best_first(values, rows):
    return sorted(rows, key=lambda row: (-values[row], row))
