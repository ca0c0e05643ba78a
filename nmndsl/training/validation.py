"""Scoring a model on a store's examples."""

from operator import eq

import numpy as np
import torch
from torch import Tensor

from nmndsl.backends.neural.inputs import to_device
from nmndsl.backends.neural.replay import GraphCache
from nmndsl.backends.neural.static import DeviceBatch
from nmndsl.training.examples import Examples
from nmndsl.training.loader import StoreLoader

_BATCH_SIZE = 512


class Validator:
    def __init__(self, loader: StoreLoader, examples: Examples) -> None:
        self.loader, self.examples = loader, examples
        self._graphs = GraphCache(loader.device)
        self._rows = examples.rows[np.argsort(loader.store.image[examples.rows], kind="stable")]

    @torch.no_grad()
    def compute_metrics(self) -> dict[str, float]:
        """Answer accuracy, and how often a step's strongest region is one of its target's."""
        store, rows, maxima, attention_counts = self.loader.store, self._rows, [], []
        for start in range(0, len(rows), _BATCH_SIZE):
            batch_rows = rows[start : start + _BATCH_SIZE]
            batch = self.loader.load_batch(batch_rows, "soft", _BATCH_SIZE)
            batch_maxima, counts = batch.run(self._graphs, self._score_batch)
            maxima.append(batch_maxima[: len(batch_rows)])
            attention_counts.append(counts)
        table, vocabulary = store.programs, self.loader.model.network.vocabulary
        predicted = vocabulary.decode_maxima(torch.cat(maxima), table, table.offsets[rows + 1] - 1)
        expected = (store.answer_names[index] for index in store.answer[rows].tolist())
        correct_count = sum(map(eq, predicted, expected, strict=True))
        hit_count, target_count = torch.stack(attention_counts).sum(0).tolist()
        metrics = {"accuracy": correct_count / (len(rows) + self.examples.missing)}
        return {**metrics, "attention": hit_count / target_count} if target_count else metrics

    def _score_batch(self, batch: DeviceBatch) -> tuple[Tensor, Tensor]:
        assert batch.targets is not None
        model, device = self.loader.model, self.loader.device
        values = batch.run(model)
        attention = values.stack_rows("att")
        valid = to_device(batch.plan.valid[: len(attention)], device).unsqueeze(1)
        is_target = (to_device(batch.targets.attention[: len(attention)], device) > 0) & valid
        hit_count = is_target.gather(1, attention.argmax(1, keepdim=True)).sum()
        counts = torch.stack([hit_count, is_target.any(1).sum()])
        return model.network.vocabulary.find_maxima(values.answers), counts
