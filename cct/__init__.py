"""Simulates one computerized classification test design. Knows nothing of files, processes or Ray."""

from cct.api import simulate
from cct.errors import InputError
from cct.irt.bank import Bank, Item
from cct.irt.models import information, log_probabilities, probabilities
from cct.methods.own import over_posterior, stopping_rule
from cct.simulation.outcomes import Outcomes, Paths

__all__ = [
    "Bank",
    "InputError",
    "Item",
    "Outcomes",
    "Paths",
    "information",
    "log_probabilities",
    "over_posterior",
    "probabilities",
    "simulate",
    "stopping_rule",
]
