"""From English to programs."""

from nmndsl.generator.checkpoint import load_generator
from nmndsl.generator.generator import Alternative, Generation, Generator
from nmndsl.generator.refusal import InexpressibleError
from nmndsl.generator.scoring import score_programs

__all__ = [
    "Alternative",
    "Generation",
    "Generator",
    "InexpressibleError",
    "load_generator",
    "score_programs",
]
