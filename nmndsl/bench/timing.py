"""Interleaved timing of trials, so that machine load affects them equally."""

import subprocess
import sys
from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter

type Trial = Callable[[], Callable[[], int]]
"""Makes fresh input, untimed, and gives the work to time, which says how many items it did."""


def measure_rates(trials: Mapping[str, Trial], rounds: int = 3) -> dict[str, float]:
    """Each trial's median of items a second, after a round that warms up and does not count."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds + 1):
        for name, trial in trials.items():
            work = trial()
            start = perf_counter()
            items = work()
            samples[name].append(items / (perf_counter() - start))
    return {name: median(rates[1:]) for name, rates in samples.items()}


def time_command(*arguments: str) -> float:
    """The median time of `nmn ...` in a process of its own, start-up included."""

    def run_command() -> int:
        subprocess.run(
            [sys.executable, "-m", "nmndsl", *arguments], check=True, capture_output=True
        )
        return 1

    return 1 / measure_rates({"command": lambda: run_command}, rounds=5)["command"]
