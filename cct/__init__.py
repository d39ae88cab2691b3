"""Simulates one computerized classification test design. Knows nothing of files, processes or Ray."""

from cct.api import simulate
from cct.bank import Bank, Item
from cct.errors import InputError
from cct.models import information, log_probabilities, probabilities
from cct.outcomes import Outcomes, Paths

__all__ = [
    "Bank",
    "InputError",
    "Item",
    "Outcomes",
    "Paths",
    "information",
    "log_probabilities",
    "probabilities",
    "simulate",
]
