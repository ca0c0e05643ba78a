"""Counts the priors and fits the calibration, from annotated scenes and their photos."""
