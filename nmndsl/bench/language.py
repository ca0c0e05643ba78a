"""Checking, formatting and planning."""

from collections.abc import Callable, Sequence

import numpy as np

from nmndsl.bench.timing import Trial, measure_rates, time_command
from nmndsl.compiler.plan import make_plan
from nmndsl.compiler.table import compile_programs
from nmndsl.lang.checker import Scope
from nmndsl.lang.formatter import format_source
from nmndsl.lang.program import Program

_BATCH_SIZE = 1024


def run_benchmark(programs: Sequence[Program]) -> dict[str, float]:
    """Distinct programs a second, milliseconds to plan a batch, and the time of one `nmn check`."""
    lines = list(dict.fromkeys(map(str, programs)))[:5000]
    text, table, rng = "\n".join(lines), compile_programs(programs), np.random.default_rng(0)

    def make_text_trial(work: Callable[[str], object]) -> Trial:
        return lambda: lambda: len(lines) if work(text) else 0

    def prepare_planning() -> Callable[[], int]:
        batches = rng.integers(len(programs), size=(50, _BATCH_SIZE))
        return lambda: sum(len(make_plan(table, rows).roots) for rows in batches)

    rates = measure_rates(
        {
            "check": make_text_trial(Scope().parse_programs),
            "fmt": make_text_trial(format_source),
            "plan": prepare_planning,
        }
    )
    return {
        "plan_ms": 1000 * _BATCH_SIZE / rates.pop("plan"),
        **rates,
        "check_seconds": time_command("check", "-e", lines[0]),
    }
