"""Questions as the network's inputs, and training examples as its targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmndsl.generator.example import Example
from nmndsl.generator.lexicon import Candidate, Lexicon


class Target(NamedTuple):
    candidates: NDArray[np.int32]
    actions: NDArray[np.int32]
    """(actions, 2): the token, and the candidate or -1."""


def encode_candidates(candidates: Sequence[Candidate]) -> NDArray[np.int32]:
    """As `Inputs.candidates` has them: words count from 1, after the start token."""
    rows = [(start + 1, end, entry, form) for (start, end), _, entry, form in candidates]
    return np.array(rows, np.int32).reshape(-1, 4)


def pad_rows(rows: Sequence[NDArray[Any]], value: int = -1) -> Tensor:
    batch = np.full((len(rows), max(1, *map(len, rows)), rows[0].shape[1]), value, rows[0].dtype)
    for index, row in enumerate(rows):
        batch[index, : len(row)] = row
    return torch.from_numpy(batch)


def to_target(example: Example, lexicon: Lexicon, tokens: Sequence[str]) -> Target | None:
    """None if the example has a module or a text that the generator cannot emit."""
    candidates = lexicon.list_candidates(example.words)
    candidate_indices = {
        (candidate.span, candidate.text): index for index, candidate in enumerate(candidates)
    }
    actions = []
    for module, text, span, _ in example.actions:
        if module not in tokens or (text and (span, text) not in candidate_indices):
            return None
        actions.append((tokens.index(module), candidate_indices[span, text] if text else -1))
    return Target(encode_candidates(candidates), np.array(actions, np.int32).reshape(-1, 2))
