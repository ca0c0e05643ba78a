"""Benchmarks, each against a baseline from the same run."""
