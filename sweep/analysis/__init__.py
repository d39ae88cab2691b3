"""Answers drawn from a results folder: marginal means, comparisons and choices."""
