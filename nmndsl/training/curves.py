"""Each module's loss by epoch, as a picture."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nmndsl.lang.library import MODULES
from nmndsl.outputs import Output, replace_output
from nmndsl.training.state import Epoch

_CURVES_PER_PANEL = 10


def plot_losses(path: Path, epochs: Sequence[Epoch]) -> None:
    present = {term for epoch in epochs for term in epoch.losses}
    # The signatures' order keeps modules of one type, and so of one scale, together.
    terms = [name for name in MODULES if name in present] + sorted(present - MODULES.keys())
    panels = max(1, math.ceil(len(terms) / _CURVES_PER_PANEL))
    figure = Figure(figsize=(5.5 * panels, 3.6))
    figure.subplots_adjust(left=0.11 / panels, right=1 - 0.3 / panels, bottom=0.14, wspace=0.65)
    for panel, axes in enumerate(figure.subplots(1, panels, squeeze=False)[0]):
        for term in terms[panel * _CURVES_PER_PANEL :][:_CURVES_PER_PANEL]:
            losses = [epoch.losses.get(term, math.nan) for epoch in epochs]
            axes.plot(range(1, len(epochs) + 1), losses, marker=".", label=term)
        axes.set(xlabel="epoch", ylabel="mean loss", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False)
    with replace_output(path, Output.LOSS_CURVES) as temporary_path:
        figure.savefig(temporary_path, format="png")
