"""Hypothesis strategies, for properties of your own programs and modules."""
