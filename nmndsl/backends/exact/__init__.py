"""Exact answers on scene graphs."""

from nmndsl.backends.exact.backend import ExactBackend
from nmndsl.backends.exact.world import Objects, World

__all__ = ["ExactBackend", "Objects", "World"]
