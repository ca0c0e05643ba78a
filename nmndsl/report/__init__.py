"""Evaluations, traces and graphs in the forms that the commands output."""
